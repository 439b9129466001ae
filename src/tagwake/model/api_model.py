"""The base of the models that read a few fields of an API object."""

from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel


class ApiModel(BaseModel):
    """A part of an API object, with camelCase keys. Fields that it does not name are skipped."""

    model_config = ConfigDict(alias_generator=to_camel, defer_build=True)
