from django import forms

from learning.models import Task


class TaskForm(forms.ModelForm[Task]):
    """Give its `cleaned_data` to `add_task` or `change_task`."""

    class Meta:
        model = Task
        fields = [
            *("name", "instructions", "output_schema", "teacher", "student_kind"),
            *("student_profile", "evaluator", "quality_target", "thresholds"),
            *("daily_budget", "monthly_budget", "traffic_days", "example_days"),
        ]

    def clean_thresholds(self) -> object:
        return self.cleaned_data["thresholds"] or {}
