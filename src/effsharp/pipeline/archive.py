"""Result files that are committed under `results/archive/`, for machines that cannot run them."""

from functools import cached_property
from pathlib import Path

from effsharp.experiments.result_file import ARCHIVE_FOLDER, read_result
from effsharp.experiments.spec import RunSpec


class Archive:
    def find(self, spec: RunSpec) -> str | None:
        """The file of this spec, on its own source of the data or else on any archived one."""
        variants = [spec]
        if "source" in type(spec.data).model_fields:
            for source in self._sources:
                data = spec.data.model_copy(update={"source": source})
                fields = {name: getattr(spec, name) for name in RunSpec.model_fields}
                variants.append(RunSpec.model_validate(fields | {"data": data}))
        paths = (f"{ARCHIVE_FOLDER}/{variant.name}.json" for variant in variants)
        return next((path for path in paths if Path(path).is_file()), None)

    @cached_property
    def _sources(self) -> list[str]:
        specs = (read_result(path).spec for path in Path(ARCHIVE_FOLDER).glob("*/*.json"))
        found = {spec["data"]["source"] for spec in specs if "source" in spec["data"]}
        return sorted(found, key=lambda source: (source != "official", source))
