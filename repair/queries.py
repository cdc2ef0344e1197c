"""Every statement of the repair. Payloads are aggregated in the server and never leave it."""

from slackmodel.records import CHANNEL_ID

INSTANCES = """
    SELECT connector_instance_id FROM connector_instances WHERE connector_id = 'slack'
    AND connector_instance_id = coalesce(?, connector_instance_id) ORDER BY 1
"""
_CURSOR_ROW = "connector_instance_id = ? AND stream = 'messages'"
CURSOR = f"SELECT state_json::text FROM connector_state WHERE {_CURSOR_ROW}"

# Timestamps of one shape, like 9999999999.999999, sort the same as text and as numbers. So the
# rows are grouped by shape, and only each group's maximum is matched and cast, which is fast.
RETAINED = f"""
    WITH by_shape AS (
        SELECT record_json ->> 'channel_id' COLLATE "C" AS channel,
               translate(record_json ->> 'ts', '012345678', '999999999') COLLATE "C" AS shape,
               count(*) AS messages,
               max(record_json ->> 'ts' COLLATE "C") AS newest
        FROM records
        WHERE connector_instance_id = ? AND stream = 'messages' AND NOT deleted
        GROUP BY 1, 2
    ), checked AS (
        SELECT CASE WHEN channel ~ '^{CHANNEL_ID.pattern}$' THEN channel END AS channel, messages,
               CASE WHEN shape ~ '^9{{1,10}}([.]9{{1,6}}){{0,1}}$' THEN
                   CASE WHEN newest::numeric > 0 AND newest::numeric < 9e9 THEN newest END
               END AS newest
        FROM by_shape
    )
    SELECT channel, sum(messages)::bigint,
           coalesce(sum(messages) FILTER (WHERE newest IS NULL), 0)::bigint,
           (array_agg(newest ORDER BY newest::numeric DESC NULLS LAST))[1]
    FROM checked GROUP BY channel
"""

LOCK_TIMEOUT = "SET LOCAL lock_timeout = '10s'"
# Whoever writes a cursor in the reference server takes FOR SHARE on this row.
LOCK_INSTANCES = f"{INSTANCES} FOR UPDATE"
LOCK_CURSOR = f"{CURSOR} FOR UPDATE"
OUR_ACTIVE_RUN = "SELECT 1 WHERE NOT pg_try_advisory_xact_lock(highwater_run_lock(?))"
# The table lock keeps a run from starting between this check and the commit.
HOLD_REFERENCE_RUNS = "LOCK TABLE controller_active_runs IN SHARE MODE"
REFERENCE_ACTIVE_RUN = "SELECT 1 FROM controller_active_runs WHERE connector_instance_id = ?"

CREATE_BACKUPS = """
    CREATE TABLE IF NOT EXISTS highwater_cursor_backups (
        id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
        connector_instance_id text NOT NULL,
        state_json jsonb NOT NULL,
        saved_at timestamptz NOT NULL DEFAULT now()
    )
"""
SAVE = f"""
    INSERT INTO highwater_cursor_backups (connector_instance_id, state_json)
    SELECT connector_instance_id, state_json FROM connector_state WHERE {_CURSOR_ROW} RETURNING id
"""
# Merged in SQL, so that keys we do not know are never decoded and written back.
SEED = f"""
    UPDATE connector_state SET updated_at = ?, state_json = state_json || jsonb_build_object(
        'channel_last_ts',
        ?::jsonb || coalesce(nullif(state_json -> 'channel_last_ts', 'null'), '{{}}'),
        'observed_channel_ids', (
            SELECT jsonb_agg(DISTINCT id COLLATE "C" ORDER BY id COLLATE "C")
            FROM jsonb_array_elements_text(
                ?::jsonb
                || coalesce(nullif(state_json -> 'observed_channel_ids', 'null'), '[]')
            ) AS id
        )
    )
    WHERE {_CURSOR_ROW}
"""
UNDO = (
    "UPDATE connector_state s SET state_json = b.state_json FROM highwater_cursor_backups b "
    "WHERE b.id = {backup} AND s.connector_instance_id = b.connector_instance_id "
    "AND s.stream = 'messages';"
)
