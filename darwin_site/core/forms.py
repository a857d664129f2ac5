from django import forms
from django.forms.renderers import TemplatesSetting
from django.http import QueryDict


class Renderer(TemplatesSetting):
    form_template_name = "components/form.html"
    field_template_name = "components/field.html"


class FilterForm(forms.Form):
    """The filters above a list, read from its address. Each may be left empty."""

    use_required_attribute = False

    def __init__(self, query: QueryDict) -> None:
        super().__init__(query)
        for field in self.fields.values():
            field.required = False
