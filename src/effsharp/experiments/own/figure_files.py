"""What a study's figure depends on, beside its runs."""

from collections.abc import Collection

from effsharp.errors import InputError
from effsharp.experiments.own.functions import code_checksum
from effsharp.experiments.own.paths import existing_file, file_checksum
from effsharp.experiments.specs.config import Config
from effsharp.experiments.specs.validation import unknown


def figure_marks(config: Config, studies: Collection[str]) -> dict[str, str]:
    """For each study with options, a text that changes with them and with the files they name."""
    marks = {}
    for name, experiment in config.experiments.items():
        if (options := experiment.figure) is None:
            continue
        try:
            if name not in studies:
                raise InputError("only a study of your own takes this key.")
            for key in options.labels:
                if not any(f"{key}, ".startswith(f"{method}, ") for method in experiment.methods):
                    raise InputError(f"labels: {unknown('method', key, experiment.methods)}")
            style = options.style and file_checksum(existing_file(options.style))
            script = options.script and code_checksum(options.script)
        except InputError as error:
            raise InputError(f"experiments.{name}.figure: {error}") from None
        marks[name] = f"{options.model_dump_json()} {style} {script}"
    return marks
