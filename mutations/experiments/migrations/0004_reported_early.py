from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("experiments", "0003_clean_up"),
    ]

    operations = [
        migrations.AddField(
            model_name="assignment",
            name="is_reported",
            field=models.BooleanField(
                default=False, help_text="An SDK reported their answer while they were not counted."
            ),
        ),
    ]
