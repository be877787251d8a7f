"""The base of every table in a rig or plan file."""

import math
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, Field


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


Vector = tuple[float, float, float]


def _unit(vector: Vector) -> Vector:
    length = math.hypot(*vector)
    if length == 0:
        raise ValueError("a direction cannot be all zeros")
    if math.isclose(length, 1, abs_tol=1e-12):  # So that saving and loading changes nothing.
        return vector
    return (vector[0] / length, vector[1] / length, vector[2] / length)


Direction = Annotated[Vector, AfterValidator(_unit)]
Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
Fraction = Annotated[float, Field(ge=0, le=1)]
Line = Annotated[str, Field(min_length=1, max_length=200, pattern=r"^[^\x00-\x1f]+$")]
