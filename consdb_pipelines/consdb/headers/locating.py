"""Where the header service puts a night's files."""

from consdb_pipelines import day_obs
from consdb_pipelines.consdb.identifiers import CONTROLLERS, ExposureName
from consdb_pipelines.consdb.instruments import Instrument
from consdb_pipelines.consdb.problems import Problem
from consdb_pipelines.files import File, Root


def folder_of(instrument: Instrument, day: int) -> str:
    return f"{instrument.header_service}/header/{day_obs.to_date(day):%Y/%m/%d}"


def path_of(instrument: Instrument, name: ExposureName) -> str:
    return f"{folder_of(instrument, name.day_obs)}/{instrument.header_service}_header_{name}.yaml"


def find_headers(
    root: Root, instrument: Instrument, day: int
) -> tuple[list[tuple[ExposureName, File]], list[Problem]]:
    """The night's files, and those in its folder that no night would load.

    A file is filed by the time of writing, so near noon it can be in a neighbouring night's folder.
    """
    nearby = (day, day_obs.shift(day, -1), day_obs.shift(day, 1))
    found, strays = [], []
    for folder_day in nearby:
        for file in root.files_in(folder_of(instrument, folder_day)):
            if ".yaml" not in file.name.lower() and not file.name.lower().endswith(".yml"):
                continue
            try:
                name = _exposure_of(file, instrument)
                if name.day_obs not in nearby:
                    raise ValueError(f"it belongs in {folder_of(instrument, name.day_obs)}")
            except ValueError as error:
                if folder_day == day:
                    strays.append(Problem.of(file.path, f"not loaded: {error}"))
                continue
            if name.day_obs == day:
                found.append((name, file))
    # Two controllers can claim one seq_num. The observatory's own, O, goes first and gets it.
    found.sort(key=lambda entry: (CONTROLLERS.index(entry[0].controller), entry[0].seq_num))
    return found, strays


def _exposure_of(file: File, instrument: Instrument) -> ExposureName:
    prefix = f"{instrument.header_service}_header_"
    if not (file.name.startswith(f"{prefix}{instrument.camera_code}_") and file.name.endswith(".yaml")):
        raise ValueError(f"its name is not like {prefix}{instrument.camera_code}_O_20250415_000060.yaml")
    return ExposureName.parse(file.name.removeprefix(prefix).removesuffix(".yaml"))
