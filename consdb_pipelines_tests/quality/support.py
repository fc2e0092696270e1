def findings(verdicts):
    """Every finding as (check, problem, rows, keys)."""
    return [
        (check.name, found.problem, found.rows, found.keys)
        for check, verdict in verdicts.items()
        for found in verdict.findings
    ]


def write_suite(monkeypatch, root, path, text):
    monkeypatch.setenv("QUALITY_SUITE_ROOT", str(root / "suites"))
    file = root / "suites" / path
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(text if isinstance(text, bytes) else text.encode())
