"""Teaching classes. These are the only routes that change a collection."""

from dataclasses import asdict
from typing import Any

from flask import Response
from pydantic import BaseModel, Field, create_model

from retrieval import Hit
from retrieval.teaching.lesson import Lesson
from retrieval.teaching.teacher import TaughtClass, progress, save, taught_classes
from webui.api.errors import api_routes, error_response
from webui.api.schemas import Parameters, Text, parameters_of
from webui.service import reading, service

routes = api_routes("teach")

_NAME = (Text, Field(description="The class."))
LessonParameters: Any = create_model("Lesson", __base__=Parameters, **parameters_of(Lesson, name=_NAME))


class TaughtClasses(BaseModel):
    classes: list[TaughtClass]


class Taught(BaseModel):
    taught: TaughtClass | None = Field(description="Null if the class is now gone.")
    hits: list[Hit] = Field(description="What to judge next.")
    notices: list[str]


@routes.get("/teach", responses={200: TaughtClasses})
def classes() -> dict[str, Any]:
    """The taught classes, each with its members and its estimated total"""
    with reading() as reader:
        return {"classes": list(map(asdict, taught_classes(reader)))}


@routes.post("/teach", responses={200: Taught})
def teach(body: LessonParameters) -> dict[str, Any] | Response:
    """Start, judge, undo, rename or delete a class, and get the items most worth judging next"""
    if service().read_only:
        return error_response(403, "This server was started with --read-only, so classes cannot be changed.")
    lesson = Lesson(**dict(body))
    with service().collection.reading() as reader:
        notices = save(reader, lesson)
    with reading() as reader:
        return progress(reader, lesson, notices).as_json()
