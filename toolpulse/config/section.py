"""The base of every group of settings."""

from pydantic import BaseModel, ConfigDict


class Section(BaseModel):
    """Unknown keys are errors. A field's docstring is its entry in the generated settings page."""

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)
