"""The tables as the first migration creates them. Later changes are in migrations.py.

`records` and `connector_state` keep the reference server's names.
"""

from runner.store.database import Database

KEEP_EARLIER_VERSION = """
    INSERT INTO record_changes (
        connector_id, connector_instance_id, stream, record_key, version, record_json,
        emitted_at, deleted, deleted_at
    ) VALUES (
        OLD.connector_id, OLD.connector_instance_id, OLD.stream, OLD.record_key, OLD.version,
        OLD.record_json, OLD.emitted_at, OLD.deleted, OLD.deleted_at
    )
"""
_STATEMENTS = (
    """CREATE TABLE connector_instances (
        connector_instance_id TEXT PRIMARY KEY,
        connector_id TEXT NOT NULL,
        source_binding_json {json} NOT NULL DEFAULT '{{}}'
    )""",
    """CREATE TABLE connector_state (
        connector_id TEXT NOT NULL,
        connector_instance_id TEXT NOT NULL,
        stream TEXT NOT NULL,
        state_json {json} NOT NULL,
        updated_at TEXT NOT NULL DEFAULT '',
        PRIMARY KEY (connector_instance_id, stream)
    )""",
    """CREATE TABLE records (
        connector_id TEXT NOT NULL,
        connector_instance_id {key} NOT NULL,
        stream {key} NOT NULL,
        record_key {key} NOT NULL,
        resource {key} NOT NULL DEFAULT '',
        semantic_time {key} NOT NULL DEFAULT '',
        version INTEGER NOT NULL DEFAULT 1,
        deleted BOOLEAN NOT NULL DEFAULT FALSE,
        deleted_at TEXT,
        emitted_at TEXT NOT NULL,
        record_json {json} NOT NULL,
        PRIMARY KEY (connector_instance_id, stream, record_key)
    )""",
    # `deleted` is a column of the index too, or SQLite would visit the table to count.
    """CREATE INDEX records_by_resource
        ON records (connector_instance_id, stream, resource, semantic_time, deleted)
        WHERE resource > '' AND NOT deleted""",
    """CREATE TABLE record_changes (
        connector_id TEXT NOT NULL,
        connector_instance_id TEXT NOT NULL,
        stream TEXT NOT NULL,
        record_key TEXT NOT NULL,
        version INTEGER NOT NULL,
        record_json {json} NOT NULL,
        emitted_at TEXT NOT NULL,
        deleted BOOLEAN NOT NULL,
        deleted_at TEXT
    )""",
    """CREATE INDEX record_changes_by_key
        ON record_changes (connector_instance_id, stream, record_key)""",
    """CREATE TABLE runs (
        position {serial},
        run_id TEXT NOT NULL UNIQUE,
        connector_instance_id TEXT NOT NULL,
        status TEXT NOT NULL,
        run_json TEXT NOT NULL
    )""",
    "CREATE INDEX runs_by_connection ON runs (connector_instance_id, position)",
    "CREATE INDEX runs_active ON runs (connector_instance_id) WHERE status = 'active'",
    """CREATE TABLE run_events (
        position {serial},
        run_id TEXT NOT NULL REFERENCES runs (run_id),
        event_type TEXT NOT NULL,
        occurred_at TEXT NOT NULL,
        data_json TEXT NOT NULL
    )""",
    "CREATE INDEX run_events_by_run ON run_events (run_id)",
)


def create(db: Database) -> None:
    for statement in _STATEMENTS:
        db.query(statement.format(**db.dialect))
    for statement in db.routines:
        db.query(statement)
