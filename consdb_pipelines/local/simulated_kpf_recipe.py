"""The demo's stand-in for the KPF pipeline: `python -m ...simulated_kpf_recipe ROOT {main,drift} DATECODE`.

It ignores KPF_DATA_ROOT, which a shell that has the demo's recipes may go on to point at real files.
"""

import sys
from datetime import datetime, timedelta
from pathlib import Path

from consdb_pipelines.errors import BadFileError
from consdb_pipelines.kpf import base_row, folders
from consdb_pipelines.kpf.fits import fast
from consdb_pipelines.kpf.fits.contents import PRIMARY, Wanted
from consdb_pipelines.kpf.levels import Level
from consdb_pipelines.local.simulated_kpf import SimulatedObservation, roots_under

_LABELS = Wanted(PRIMARY, ("IMTYPE", "ELAPSED", "FFFB", "OCTAGON", "TARGNAME", "FIUMODE"))


def rewrite_products(data_root: Path, datecode: int, *, only_drift: bool) -> None:
    roots = roots_under(data_root)
    for obs_id in sorted(folders.list_folder(roots[Level.L0], Level.L0, datecode).stamps):
        try:
            raw = fast.read(roots[Level.L0] / str(datecode) / Level.L0.file_name(obs_id), [_LABELS])
        except BadFileError as error:
            print(f"{obs_id}: passed over, since its L0 file {error}")
            continue
        start = datetime.strptime(str(datecode), "%Y%m%d") + timedelta(seconds=float(obs_id[12:]))
        observation = SimulatedObservation(roots, start, str(base_row.classify(raw[PRIMARY].cards)))
        levels = observation.levels[3 if only_drift else 1 :]
        for level in levels:
            observation.primary(level)["DRPTAG"] = "v2.12.0"
        observation.primary(Level.L2)["DRFTCOR"] = only_drift
        observation.write(levels)
        print(f"{obs_id}: wrote {', '.join(levels) or 'nothing'}")


if __name__ == "__main__":
    rewrite_products(Path(sys.argv[1]), int(sys.argv[3]), only_drift=sys.argv[2] == "drift")
