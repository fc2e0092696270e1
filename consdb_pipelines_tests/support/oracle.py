"""Random nights as plain rows, and the rules over them, written apart from the product's code."""

import random
from dataclasses import dataclass, field

GUIDERS = [189, 190, 193, 194, 197, 198, 201, 202]
WAVEFRONT = [191, 192, 195, 196, 199, 200, 203, 204]
TYPES = ["science", "SCIENCE", " acq ", "cwfs", "Cwfs\t", "focus", "engtest", "bias", "BIAS", "flat", "dark",
         "sflat", "indome", "Test ", "unknown", "", None]  # fmt: skip


@dataclass
class Rows:
    exposures: list = field(default_factory=list)  # day_obs, seq_num, exposure_id, img_type, exp_time
    detectors: list = field(default_factory=list)  # day_obs, seq_num, detector, ccdexposure_id, exposure_id
    mount: set = field(default_factory=set)  # exposure ids, as is the next
    visits: set = field(default_factory=set)
    reduced: set = field(default_factory=set)  # ccdexposure ids, as is the next
    measured: set = field(default_factory=set)


def random_rows(seed, instrument, days, *, crossed_keys):
    rng, rows = random.Random(seed), Rows()
    everything = list(range(205 if instrument == "lsstcam" else 1))

    def damaged(usual, extras):
        """Often with as many added as removed, which leaves the count right."""
        kept, swaps = set(usual), rng.choice([1, 1, 4])
        if rng.random() < 0.25:
            kept -= set(rng.sample(usual, min(len(usual), rng.choice([swaps, swaps, 999]))))
        if rng.random() < 0.25:
            kept |= set(rng.sample(extras, min(len(extras), swaps)))
        return kept

    for day in days:
        for seq_num in [*rng.sample(range(1, 60), 30), 100_070]:
            exposure_id = day * 100_000 + seq_num + (10**12 if rng.random() < 0.1 else 0)
            img_type = rng.choice(TYPES)
            rows.exposures.append(
                (day, seq_num, exposure_id, img_type, rng.choice([None, -1, 0, 1.99, 2, 30, 30]))
            )
            for products in (rows.mount, rows.visits):
                if rng.random() < 0.7:
                    products.add(exposure_id)
            science = list(range(189))
            on_sky = str(img_type).strip().lower() in ("science", "acq")
            reduced = damaged(science + (WAVEFRONT if rng.random() < 0.8 else []), [*GUIDERS, 205])
            measured = damaged(science + WAVEFRONT[::2] if on_sky else [], [7, *WAVEFRONT[1::2], *GUIDERS])
            first_id, scattered = 2**60 + rng.getrandbits(50), rng.choice([0, 0, 0.01, 1])
            for detector in damaged(everything, [-1, 205, 206, 300]):
                ccd_id = rng.getrandbits(50) if rng.random() < scattered else first_id + detector
                rows.detectors.append((day, seq_num, detector, ccd_id, exposure_id))
                for products, wanted in ((rows.reduced, reduced), (rows.measured, measured)):
                    if detector in wanted:
                        products.add(ccd_id)

    # Swapping the ids of two rows of one detector keeps (exposure_id, detector) unique.
    for _ in range(8 if crossed_keys else 0):
        detector = rng.choice(everything)
        a, b = rng.sample([place for place, row in enumerate(rows.detectors) if row[2] == detector], 2)
        first, second = rows.detectors[a], rows.detectors[b]
        rows.detectors[a], rows.detectors[b] = (*first[:4], second[4]), (*second[:4], first[4])
    return rows


def store(connection, instrument, rows, layout):
    def copy(table, columns, values):
        with connection.cursor().copy(f"COPY cdb_{instrument}.{table} ({columns}) FROM STDIN") as stream:
            for row in values:
                stream.write_row(row)

    columns = "day_obs, seq_num, exposure_id, img_type, exp_time, exposure_name, controller"
    copy("exposure", columns, [(*row, "name", "O") for row in rows.exposures])
    copy("ccdexposure", "day_obs, seq_num, detector, ccdexposure_id, exposure_id", rows.detectors)
    for table, name, ids in (
        ("exposure_quicklook", "exposure_id", rows.mount),
        ("visit1_quicklook", "visit_id", rows.visits),
    ):
        copy(table, f"day_obs, seq_num, {name}", [row[:3] for row in rows.exposures if row[2] in ids])
    key, first = ("day_obs, seq_num, detector, ", 0) if layout == "current" else ("", 3)
    for table, name, ids in (
        ("ccdexposure_quicklook", "ccdexposure_id", rows.reduced),
        ("ccdvisit1_quicklook", "ccdvisit_id", rows.measured),
    ):
        copy(table, key + name, [row[first:4] for row in rows.detectors if row[3] in ids])


def expected_violations(instrument, rows, day):
    """Sorted (rule, seq_num, detectors)."""
    found = []
    for exposure_day, seq_num, exposure_id, img_type, exp_time in rows.exposures:
        if exposure_day != day:
            continue
        kind = (img_type or "").strip().lower()
        own = [row for row in rows.detectors if row[:2] == (day, seq_num)]
        present = [row[2] for row in own]
        reduced = [row[2] for row in own if row[3] in rows.reduced]
        measured = [row[2] for row in own if row[3] in rows.measured]
        plane = range(205 if instrument == "lsstcam" else 1)
        exempt = instrument == "latiss" and exp_time is not None and exp_time < 2

        whole = {"exposure_id_encoding": exposure_id != day * 100_000 + seq_num}
        if kind in ("science", "acq", "cwfs", "focus", "engtest") and not exempt:
            whole["exposure_quicklook_coverage"] = exposure_id not in rows.mount
        offenders = {
            "ccdexposure_completeness": [d for d in plane if d not in present]
            + [d for d in present if d not in plane],
            "ccdexposure_key_agreement": [row[2] for row in own if row[4] != exposure_id],
        }
        if instrument == "lsstcam":
            offenders["no_guider_products"] = [d for d in GUIDERS if d in reduced + measured]
            if kind not in ("indome", "test"):
                whole["visit1_quicklook_coverage"] = exposure_id not in rows.visits
                wanted = [*range(189), *([] if kind == "cwfs" else WAVEFRONT)]
                offenders["ccdexposure_quicklook_coverage"] = [d for d in wanted if d not in reduced]
            if kind in ("science", "acq"):
                wanted = [*range(189), 191, 195, 199, 203]
                offenders["ccdvisit1_quicklook_coverage"] = [d for d in wanted if d not in measured]
            if kind in ("bias", "flat", "dark"):
                offenders["no_calibration_science_products"] = measured
        found += [(rule, seq_num, []) for rule, broken in whole.items() if broken]
        found += [(rule, seq_num, sorted(detectors)) for rule, detectors in offenders.items() if detectors]
    return sorted(found)
