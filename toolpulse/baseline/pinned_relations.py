"""A relation as a pinned baseline writes it."""

from typing import Annotated, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from toolpulse import paths
from toolpulse.profile.relations.facts import in_lists
from toolpulse.profile.relations.interface import Relation
from toolpulse.profile.relations.registry import RELATION_KINDS

FieldPath = Annotated[str, AfterValidator(paths.checked)]
Limit = Annotated[int, Field(ge=-(10**9), le=10**9)]


class PinnedRelation(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    kind: str
    field: FieldPath = paths.WHOLE_BODY
    other: FieldPath | None = None
    argument: FieldPath | None = None
    when: dict[FieldPath, str] = {}
    low: Limit | None = None
    high: Limit | None = None
    calls: int = Field(gt=0)
    broken: float = Field(default=0, ge=0, le=1)  # the share of those calls

    @model_validator(mode="after")
    def _has_its_terms(self) -> Self:
        if (kind := RELATION_KINDS.get(self.kind)) is None:
            raise ValueError(f"a relation's kind is one of: {', '.join(RELATION_KINDS)}")
        if missing := [term for term in kind.terms if getattr(self, term) is None]:
            raise ValueError(f"a relation of the kind {self.kind} needs: {', '.join(missing)}")
        if kind.is_of_list and not in_lists([paths.parse(self.field)]):
            raise ValueError(
                f"a relation of the kind {self.kind} needs a field of a list, such as items[*].id"
            )
        return self

    @classmethod
    def of(cls, relation: Relation, checks: float, breaks: float) -> "PinnedRelation":
        """Rounded, so that a new export of an unchanged tool differs little."""
        return cls.model_validate(
            {
                "kind": relation.kind,
                "field": paths.render(relation.field) or paths.WHOLE_BODY,
                "other": relation.other and paths.render(relation.other),
                "argument": relation.argument and paths.render(relation.argument),
                "when": {paths.render(argument): value for argument, value in relation.when},
                "low": relation.low,
                "high": relation.high,
                "calls": round(float(f"{checks:.2g}")),
                "broken": float(f"{round(breaks) / checks:.1g}"),
            }
        )

    @property
    def relation(self) -> Relation:
        other, argument = (
            None if name is None else paths.parse(name) for name in (self.other, self.argument)
        )
        when = tuple((paths.parse(name), value) for name, value in self.when.items())
        return Relation(self.kind, paths.parse(self.field), other, argument, when, self.low, self.high)
