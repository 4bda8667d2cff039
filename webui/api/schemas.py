"""The API's parameters and answers. They validate requests and generate the OpenAPI document."""

from datetime import date
from functools import cache
from typing import Annotated, Any, Literal

from flask_openapi3 import FileStorage  # type: ignore[attr-defined]
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from retrieval import Filter, Hit, Query, limits
from retrieval.query import parse_box
from retrieval.search.details import Details

MOST_HITS = 10_000
MOST_IN_A_BATCH = 1_000

_Listed = BeforeValidator(lambda value: value if isinstance(value, list) else [value])
Id = Annotated[int, Field(ge=1, le=2**53)]
Text = Annotated[str, Field(max_length=limits.TEXT_CHARACTERS)]


class Parameters(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, extra="forbid")

    @classmethod
    @cache
    def model_json_schema(cls, *args: Any, **kwargs: Any) -> dict[str, Any]:  # type: ignore[override]
        """flask-openapi3 asks on every request, and making it takes longer than a search."""
        return super().model_json_schema(*args, **kwargs)


class Search(Parameters):
    q: Text | None = Field(None, description="What to look for.")
    target: Literal["images", "captions", "regions"] = Field("images", alias="in")
    k: int = Field(10, ge=1, le=MOST_HITS)
    offset: int = Field(0, ge=0, le=MOST_HITS)
    like: Annotated[list[Id], Field(max_length=100, description="Ids of hits to move towards."), _Listed] = []
    unlike: Annotated[list[Id], Field(max_length=100, description="Ids of hits to move away from."), _Listed] = []
    not_texts: Annotated[list[Text], Field(max_length=20, description="Texts to move away from."), _Listed] = Field(
        [], alias="not"
    )
    box: Text | None = Field(None, description="x0,y0,x1,y1: the part of the upload, or of the first `like`'s file.")
    distinct: bool = Field(False, description="Give each wording of a caption once.")
    strict: bool = Field(True, description="If false, a text with no known word gets a notice and no hits, not a 400.")
    bbox: Text | None = Field(None, description="west,south,east,north in degrees.")
    path: Text | None = Field(None, description="A pattern for a file's name, folder or path.")
    split: Text | None = None
    after: date | None = None
    before: date | None = None
    label: Text | None = None
    min_confidence: float | None = Field(None, ge=0, le=1)
    min_size: float | None = Field(None, ge=0)
    max_size: float | None = Field(None, ge=0)
    at_least: Text | None = Field(None, description="The fewest objects that an image must hold, as in truck:5,bus:1.")

    def as_query(self, image: bytes | None = None) -> Query:
        filter = Filter(**{name: getattr(self, name) for name in Filter.__dataclass_fields__})
        return Query(
            *(self.q, image, self.like, parse_box(self.box), self.not_texts, self.unlike),
            *(self.target, self.k, self.offset, self.distinct, filter),
        )


class Export(Search):
    format: Literal["csv", "json", "geojson"] = "csv"


class Upload(Parameters):
    """Search parameters may come as form fields too."""

    model_config = ConfigDict(extra="allow")
    image: FileStorage


class Batch(Parameters):
    queries: list[Search] = Field(max_length=MOST_IN_A_BATCH)


class ItemPath(Parameters):
    id: Id


class Version(Parameters):
    v: Text | None = Field(
        None, description="The collection's `generation`. With it, the answer may be cached for good."
    )


class TilePath(Parameters):
    z: int = Field(ge=0, le=24)
    x: int = Field(ge=0, lt=2**24)
    y: int = Field(ge=0, lt=2**24)


class Results(BaseModel):
    hits: list[Hit]
    unknown_words: dict[str, list[str]] = Field(description="Words that were left out, each with near spellings.")
    notices: list[str]


class TimedResults(Results):
    milliseconds: float


class BatchResults(BaseModel):
    results: list[Results]


class ItemDetails(BaseModel):
    details: Details


class Heat(BaseModel):
    cells: list[list[float]] = Field(description="Rows of scores over the item, from the top.")


class Preview(BaseModel):
    url: str = Field(description="A data: address that any browser shows.")
    width: int
    height: int


class Health(BaseModel):
    status: Literal["ok"]
    generation: str


class Overview(BaseModel):
    name: str
    generation: str
    files: int
    images: int
    captions: int
    regions: int
    classes: list[str]
    splits: list[str]
    dated: bool
    bounds: list[float] | None
    basemap: str | None
    examples: list[Hit]


class Problem(BaseModel):
    message: str
    field: str | None = Field(description="The parameter at fault, if one is.")
    unknown_words: dict[str, list[str]] = {}


class Error(BaseModel):
    error: Problem
