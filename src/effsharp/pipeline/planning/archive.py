"""Result files of costly runs, committed under `results/archive/` and found by their hashes."""

from functools import cache, cached_property
from pathlib import Path

from effsharp.experiments.result_file import ARCHIVE_FOLDER, read_result
from effsharp.experiments.specs.spec import RunSpec
from effsharp.pipeline.planning.listing import workflow_file


class Archive:
    """The archive that ships and this folder's, or else a `folder` that is laid out like them."""

    def __init__(self, folder: str | Path | None = None) -> None:
        self._folders = [folder] if folder else [workflow_file(ARCHIVE_FOLDER), ARCHIVE_FOLDER]
        self._sources = cache(self._read_sources)

    def find(self, spec: RunSpec, any_source: bool = True) -> str | None:
        """The file of this spec: on its own source of the data, or else on any that is here."""
        names = [spec.name]
        if any_source and "source" in type(spec.data).model_fields:
            names += (_on_source(spec, source).name for source in self._sources(spec.data.name))
        return next((str(self._files[name]) for name in names if name in self._files), None)

    @cached_property
    def _files(self) -> dict[str, Path]:
        paths = (path for folder in self._folders for path in Path(folder).glob("*/*.json"))
        return {f"{path.parent.name}/{path.stem}": path for path in paths}

    def _read_sources(self, data: str) -> list[str]:
        paths = (path for path in self._files.values() if path.parent.name == data)
        found = {read_result(path).spec["data"]["source"] for path in paths}
        return sorted(found, key=lambda source: (source != "official", source))


def _on_source(spec: RunSpec, source: str) -> RunSpec:
    fields = {name: getattr(spec, name) for name in RunSpec.model_fields}
    return RunSpec.model_validate(
        fields | {"data": spec.data.model_copy(update={"source": source})}
    )
