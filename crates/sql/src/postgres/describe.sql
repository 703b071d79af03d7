-- What Rowlift needs to know of the table $1, as one JSON object.
WITH RECURSIVE
  tree AS (
    SELECT c.* FROM pg_class c
    WHERE c.oid = $1::regclass OR c.oid IN (SELECT relid FROM pg_partition_tree($1::regclass))
  ),
  -- Each column's type, down through its domains.
  layer AS (
    SELECT attnum, atttypid AS type, atttypmod AS modifier, attnotnull AS required, NULL::text COLLATE "C" AS fallback
    FROM pg_attribute WHERE attrelid = $1::regclass AND attnum > 0 AND NOT attisdropped
    UNION ALL
    SELECT attnum, typbasetype, greatest(modifier, typtypmod), required OR typnotnull,
      coalesce(fallback, pg_get_expr(typdefaultbin, 0))
    FROM layer JOIN pg_type t ON t.oid = type AND typtype = 'd'
  ),
  -- The bits of tgtype: 1 for each row, 2 before, 4 insert, 16 update.
  early AS (
    SELECT tgtype, prosrc || ' ' || encode(tgargs, 'escape') AS body FROM pg_trigger JOIN pg_proc p ON p.oid = tgfoid
    WHERE tgrelid IN (SELECT oid FROM tree) AND tgtype & 3 = 3 AND tgenabled <> 'D'
  )
SELECT json_build_object(
  'columns', (
    SELECT coalesce(json_agg(json_build_object(
      'name', attname,
      'oid', type::bigint,
      'base', format_type(type, -1),
      'native', format_type(type, modifier),
      'modifier', modifier,
      'is_domain', type <> atttypid,
      'is_required', required,
      'is_generated', attgenerated <> '' OR attidentity = 'a',
      'labels', (SELECT json_agg(enumlabel ORDER BY enumsortorder) FROM pg_enum WHERE enumtypid = type),
      'default', CASE WHEN attidentity <> '' THEN format('nextval(%L)', sequence)
        ELSE coalesce(pg_get_expr(adbin, adrelid), fallback) END,
      'sequence', sequence,
      'can_draw', coalesce(has_sequence_privilege(sequence, 'USAGE, UPDATE'), false)
    ) ORDER BY a.attnum), '[]')
    FROM layer
    JOIN pg_type t ON t.oid = type AND typtype <> 'd'
    JOIN pg_attribute a ON attrelid = $1::regclass AND a.attnum = layer.attnum
    LEFT JOIN pg_attrdef d ON adrelid = attrelid AND adnum = a.attnum
    LEFT JOIN LATERAL (
      SELECT CASE WHEN attidentity <> '' THEN pg_get_serial_sequence(attrelid::regclass::text, attname)
        ELSE replace(substring(pg_get_expr(adbin, adrelid) FROM '^nextval\(''(.*)''::regclass\)$'), '''''', '''') END AS sequence
      WHERE type IN ('int2'::regtype, 'int4'::regtype, 'int8'::regtype)
    ) numbered ON true
  ),
  'unique', (
    SELECT coalesce(json_agg(json_build_object(
      'is_primary', indisprimary,
      'columns', (
        SELECT json_agg(attname ORDER BY place) FROM unnest(indkey::int2[]) WITH ORDINALITY k(number, place)
        JOIN pg_attribute ON attrelid = indrelid AND attnum = number WHERE place <= indnkeyatts
      )
    ) ORDER BY indisprimary DESC, indnkeyatts, indexrelid), '[]')
    FROM pg_index WHERE indrelid = $1::regclass AND indisunique AND indisvalid AND indpred IS NULL AND indexprs IS NULL
  ),
  'insert_triggers', (SELECT string_agg(body, ' ') FROM early WHERE tgtype & 4 <> 0),
  'update_triggers', (SELECT string_agg(body, ' ') FROM early WHERE tgtype & 16 <> 0),
  'has_policy_or_rule', (SELECT bool_or(relrowsecurity OR relhasrules) FROM tree),
  'money_scale', scale(0::money::numeric),
  'pages', (SELECT (sum(pg_relation_size(oid)) / current_setting('block_size')::int)::bigint FROM tree),
  'density', (SELECT sum(reltuples) / sum(relpages) FROM tree WHERE reltuples > 0 AND relpages > 0)
)
