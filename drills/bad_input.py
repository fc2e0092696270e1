"""Drills that give the commands mangled input, and input past each stated limit, under a cap."""

import random
import resource
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, datetime, timedelta
from pathlib import Path

from benchmarks.measuring import COMMAND
from consdb_pipelines import day_obs
from consdb_pipelines.consdb.instruments import LATISS
from consdb_pipelines.consdb.tables import VISIT1_QUICKLOOK
from consdb_pipelines.errors import UsageError
from consdb_pipelines.kpf.levels import Level
from consdb_pipelines.local import simulated_kpf_fits as fits
from consdb_pipelines.local.simulated_kpf import SimulatedObservation, roots_under
from consdb_pipelines.local.simulated_night import SimulatedNight
from drills.site import PATIENCE_SECONDS, Site
from drills.writers import FIRST_NIGHT

FILES, DAYS = 500, 200_000
CAP_BYTES, CAP_CPU_SECONDS = 2 << 30, 60
_NOON = datetime(2025, 5, 1, 12)
_SPLINTERS = [b"\0", b"\xff", b"'", b'"', b"\n", b"= ", b"-", b"&a ", b"*a", b"[", b"{", b"1e999", b"9" * 20]


def _cap() -> None:
    resource.setrlimit(resource.RLIMIT_DATA, (CAP_BYTES, CAP_BYTES))
    resource.setrlimit(resource.RLIMIT_CPU, (CAP_CPU_SECONDS, CAP_CPU_SECONDS))


def capped(*arguments: object) -> tuple[int, str]:
    result = subprocess.run(
        [COMMAND, *map(str, arguments)],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=PATIENCE_SECONDS,
        preexec_fn=_cap,
    )
    assert "Traceback" not in result.stdout, result.stdout[-3000:]
    return result.returncode, result.stdout


def mangled(content: bytes, rng: random.Random) -> bytes:
    """Most changes keep the length, since a FITS file that loses its alignment is refused at once."""
    result = bytearray(content)
    for _ in range(rng.choice([1, 1, 3, 20])):
        place, origin = rng.randrange(len(result) + 1), rng.randrange(len(content))
        splinter = rng.choice(
            [rng.choice(_SPLINTERS), rng.randbytes(1), content[origin:][: rng.randrange(90)]]
        )
        replaced = len(splinter) if rng.random() < 0.9 else rng.choice([0, 2 * len(splinter), len(result)])
        result[place : place + replaced] = splinter
    return bytes(result)


def fuzzing(directory: Path, seed: int) -> Iterator[str]:
    """Every tenth file stays whole, and must load."""
    with Site(directory, seed) as site:
        site.start()
        rng, roots, whole = site.rng, roots_under(site.files / "kpf"), set()
        for number in range(FILES):
            observation = SimulatedObservation(roots, _NOON + timedelta(seconds=number)).write()
            path = observation.path(rng.choice(observation.levels))
            if number % 10 == 0:
                whole.add(observation.obs_id)
            elif number % 10 == 1:
                with suppress(OSError, ValueError):
                    name = mangled(path.name.encode(), rng).decode(errors="surrogateescape")
                    path.with_name(name).touch(exist_ok=False)
            else:
                path.write_bytes(mangled(path.read_bytes(), rng))
        status, _ = capped("tsdb", "ingest", FIRST_NIGHT)
        stored = {obs_id for (obs_id,) in site.query('SELECT "ObsID" FROM tsdb_l2', "tsdb")}
        assert (status, whole - stored) == (3, set())
        yield f"{FILES} observations with mangled cards or names: the {len(whole)} whole ones load"

        night = SimulatedNight(site.files / "consdb", LATISS, FIRST_NIGHT, ["science"] * FILES)
        for seq_num in night.img_types:
            path = night.write_header(seq_num)
            if seq_num % 10:
                path.write_bytes(mangled(path.read_bytes(), rng))
        status, _ = capped("consdb", "ingest", FIRST_NIGHT)
        loaded = site.query("SELECT count(*) FROM cdb_latiss.exposure WHERE seq_num % 10 = 0", "consdb")
        assert (status, loaded) == (3, [(FILES // 10,)])
        yield f"{FILES} headers, nine in ten mangled: the whole ones load"

    accepted = 0
    for _ in range(DAYS):
        text = mangled(rng.choice([b"20260519", b"2028-02-29"]), rng).decode(errors="replace")
        with suppress(UsageError):
            assert day_obs.to_date(day_obs.parse(text)) == date.fromisoformat(text.strip()), text
            accepted += 1
    yield f"{DAYS:,} mangled days: {accepted:,} are read as the standard library reads them, the rest refused"


def limits(directory: Path, seed: int) -> Iterator[str]:
    with Site(directory, seed) as site:
        site.start()
        cases = [*_consdb_cases(site), *_kpf_cases(site), *_other_cases(site)]
        outputs = {command: capped(*command) for command in dict.fromkeys(case[0] for case in cases)}
        for command, status, words in cases:
            assert outputs[command][0] == status and words in outputs[command][1], (words, outputs[command])
    yield f"{len(cases)} inputs past a limit are refused by name, within {CAP_BYTES >> 30} GiB"


def _consdb_cases(site: Site) -> Iterator[tuple]:
    night = SimulatedNight(site.files / "consdb", LATISS, FIRST_NIGHT, ["science"] * 4)
    night.write()
    command = ("consdb", "ingest", FIRST_NIGHT)
    _sparse(night.write_header(1))
    yield command, 3, "4,000,000"
    cards = "".join(f"- {{keyword: K{n}, value: 1}}\n" for n in range(1000))
    night.write_header(2).write_text(f"PRIMARY: &a\n{cards}" + "".join(f"S{n}: *a\n" for n in range(200)))
    yield command, 3, "more than 100000 cards"
    doubling = "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 60))
    night.write_header(3).write_text(f"a0: &a0 [1]\n{doubling}")
    yield command, 3, str(night.name(3))
    night.write_header(4).write_text("[" * 1_000_000 + "\n")
    yield command, 3, "brackets open at once"
    _sparse(night.quicklook_folder / f"{VISIT1_QUICKLOOK.name}.one_line.csv")
    yield command, 3, "one_line.csv"
    yield ("consdb", "check", 10000101, "--through", 29991231), 2, "36525 nights"


def _kpf_cases(site: Site) -> Iterator[tuple]:
    def raw_file(number: int) -> SimulatedObservation:
        return SimulatedObservation(roots_under(site.files / "kpf"), _NOON + timedelta(seconds=number))

    command, first = ("tsdb", "ingest", FIRST_NIGHT), fits.primary([])
    fits.write(raw_file(0).path(Level.L0), [first, *[fits.image("MORE", (1, 1))] * 10_000])
    yield command, 3, "more HDUs than the limit"
    fits.write(raw_file(1).path(Level.L0), [fits.primary(fits.filler("X", 1000) * 360)])
    yield command, 3, "36,000"
    telemetry = fits.table("TELEMETRY", {"keyword": "35A", "average": "11A"}, 100_000_000)
    fits.write(raw_file(2).path(Level.L0), [first, telemetry])
    yield command, 3, "TELEMETRY table of"
    _sparse(raw_file(3).path(Level.L0))
    yield command, 3, raw_file(3).obs_id


def _other_cases(site: Site) -> Iterator[tuple]:
    for name in ("large", "deep"):
        (site.directory / name).mkdir()
    _sparse(site.directory / "large/manifest.json")
    yield ("ssp", "apply", site.directory / "large"), 3, "over the limit"
    (site.directory / "deep/manifest.json").write_text('{"rows":' + "[" * 60_000)
    yield ("ssp", "apply", site.directory / "deep"), 3, "not valid JSON"
    yield ("ssp", "export", FIRST_NIGHT, "--out", site.directory / "out", "--days", 29), 2, "28"


def _sparse(path: Path) -> None:
    """8 GiB of zeros, which take no disk."""
    with path.open("wb") as stream:
        stream.truncate(8 << 30)
