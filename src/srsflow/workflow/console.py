"""Console output of a run: one line per finished job, and all warnings and errors. The log file has the rest."""

import logging

from srsflow.workflow import snakemake_internals

# Events as defined by Snakemake's logger plugin interface.
SUPPRESSED_INFO_EVENTS = {"resources_info", "run_info", "job_started", "group_info"}
FAILURE_EVENTS = {"job_error", "group_error"}


class ConsoleFilter(logging.Filter):
    """Selects and condenses Snakemake's log records by their level, event and source module."""

    def __init__(self) -> None:
        super().__init__()
        self.job_labels: dict[int, str] = {}
        self.finished_job_label = ""
        self.has_execution_started = False
        self.displayed_executor_messages: set[str] = set()

    def filter(self, record: logging.LogRecord) -> bool | logging.LogRecord:
        """Return whether to display `record`, or a record to display instead."""
        if record.levelno >= logging.WARNING:
            return self._filter_warning_or_error(record)
        fields = vars(record)
        match event := fields.get("event"):
            case "workflow_started":
                self.has_execution_started = True
            case "job_info":
                label = " ".join([fields["rule_name"], *fields["wildcards"].values()])
                self.job_labels[fields["jobid"]] = label
            case "job_finished":
                self.finished_job_label = self.job_labels.get(fields["job_id"], "")
            case "progress":
                return _create_record(
                    record, f"[{fields['done']}/{fields['total']}] {self.finished_job_label}"
                )
            case None:
                return not snakemake_internals.is_scheduling_record(record, self.has_execution_started)
            case _:
                return event not in SUPPRESSED_INFO_EVENTS
        return False

    def _filter_warning_or_error(self, record: logging.LogRecord) -> bool | logging.LogRecord:
        """Condense a job's failure to one line, and display each distinct executor message once."""
        executor_message = snakemake_internals.get_executor_message(record)
        is_failure = getattr(record, "event", None) in FAILURE_EVENTS
        if not executor_message and not is_failure:
            return True
        lines = []
        if executor_message and executor_message not in self.displayed_executor_messages:
            self.displayed_executor_messages.add(executor_message)
            lines.append(f"Error: {executor_message}")
        if is_failure:
            failure = snakemake_internals.parse_job_failure(record)
            if not failure.was_rejected and not failure.is_group_member:
                lines.append(
                    f"Failed: {', '.join(failure.rule_names)}. Its log is {', '.join(failure.log_paths)}"
                )
        return bool(lines) and _create_record(record, "\n".join(lines))


def _create_record(original: logging.LogRecord, message: str) -> logging.LogRecord:
    """Return a record with the level of `original`, which Snakemake formats as `message` alone."""
    level = {"levelno": original.levelno, "levelname": original.levelname}
    return logging.makeLogRecord({"msg": message, "event": "summary", **level})
