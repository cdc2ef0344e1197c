-- Retained messages of the size of real ones, in 200 channels.
INSERT INTO records (connector_id, connector_instance_id, stream, record_key, record_json)
SELECT 'slack', 'cin_acme', 'messages', channel || ':' || ts, jsonb_build_object(
    'id', channel || ':' || ts, 'channel_id', channel, 'ts', ts, 'user_id', 'U0001',
    'sent_at', '2023-11-14T22:13:20.000Z', 'client_msg_id', md5(ts), 'text', repeat(md5(ts), 12)
)
FROM (
    SELECT 'C' || lpad(mod(n, 200)::text, 8, '0') AS channel, (1700000000 + n) || '.000100' AS ts
    FROM generate_series(1, %s) AS n
) AS message
