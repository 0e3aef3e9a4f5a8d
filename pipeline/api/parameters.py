"""The parameters that several routes have."""

from typing import Annotated

from fastapi import Depends, Query, Request
from pydantic import BaseModel, ConfigDict

from videoprose.pipeline.api.service import Service

LONGEST_TEXT = 4096  # characters of a path, an id, a query or a condition


class Body(BaseModel):
    """A misspelt field is an error, and a value is never converted from another type."""

    model_config = ConfigDict(use_attribute_docstrings=True, extra="forbid", strict=True, allow_inf_nan=False)


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


TheService = Annotated[Service, Depends(_service)]
Offset = Annotated[int, Query(ge=0, le=10**9, description="How many to skip.")]
Limit = Annotated[int, Query(ge=1, le=200, description="The most to return.")]
