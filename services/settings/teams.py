"""The indexes and the role that a team starts with."""

from typing import NamedTuple

from wheelgate.config.loading import Table


class Team(NamedTuple):
    """What is asked of a new team. Empty text leaves that part out."""

    name: str
    public: str
    """The index that answers for every name which is not the team's."""
    has_staging: bool
    reserved: list[str]
    group: str
    quota: str

    def tables(self) -> Table:
        """NAME serves what is released; NAME-staging, what is about to be."""
        name = self.name
        hosted: Table = {"hosted": True} | ({"quota": self.quota} if self.quota else {})

        def overlay(own: str) -> Table:
            return {"layers": [own, *filter(None, [self.public])]} | (
                {"reserved": self.reserved} if self.reserved else {}
            )

        indexes = {name: overlay(f"{name}-hosted"), f"{name}-hosted": hosted}
        grants = [f"write:{name}:*"]
        if self.has_staging:
            # Production is a layer too, so that its names are never asked of the public index.
            staging = overlay(f"{name}-staging-hosted")
            staging["layers"].insert(1, f"{name}-hosted")
            indexes[f"{name}-staging"] = staging
            indexes[f"{name}-staging-hosted"] = hosted
            grants = [f"write:{name}-staging:*", f"promote:{name}:*"]
        role = {"grants": grants} | ({"groups": [self.group]} if self.group else {})
        return {"index": indexes, "role": {name: role}}
