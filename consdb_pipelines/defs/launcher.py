"""Dagster's default run launcher, able to tell run monitoring that a run's process has gone."""

import dagster as dg
import grpc
from dagster._core.errors import DagsterUserCodeUnreachableError
from dagster._core.launcher import CheckRunHealthResult, WorkerStatus
from dagster._grpc.types import GetCurrentRunsResult


class WatchfulRunLauncher(dg.DefaultRunLauncher):
    """Without it, a run that died with its code server holds back its job until it times out."""

    @property
    def supports_check_run_worker_health(self) -> bool:
        return True

    def check_run_worker_health(self, run: dg.DagsterRun) -> CheckRunHealthResult:
        if self._is_gone(run.run_id):
            return CheckRunHealthResult(WorkerStatus.NOT_FOUND, "its process or its code server was stopped")
        return CheckRunHealthResult(WorkerStatus.RUNNING)

    def _is_gone(self, run_id: str) -> bool:
        # A run that a command executes in its own process has no server to ask.
        if not (server := self._get_grpc_client_for_termination(run_id)):  # type: ignore[no-untyped-call]
            return False
        try:
            answer = dg.deserialize_value(server.get_current_runs(), GetCurrentRunsResult)
        except DagsterUserCodeUnreachableError as error:
            # One that is merely slow to answer may well be running it.
            cause = error.__cause__
            return isinstance(cause, grpc.Call) and cause.code() == grpc.StatusCode.UNAVAILABLE
        return run_id not in answer.current_runs
