-- Every object store that bodies were put in, so that they can still be read once the settings name another.
CREATE TABLE stores (
  id       bigint PRIMARY KEY,                          -- hash of location
  location text NOT NULL,                               -- BUCKET/PREFIX
  endpoint text NOT NULL,
  region   text NOT NULL
);

-- With these two, the body is in that store and the column `body` is empty.
ALTER TABLE snapshots
  ADD store  bigint,
  ADD digest bytea;                                     -- SHA-256 of the body, which names its object
CREATE INDEX snapshots_objects ON snapshots (store, digest) WHERE store IS NOT NULL;

-- Objects that perhaps no snapshot refers to. One is entered before it is written, and again whenever a snapshot
-- lets go of it, so that none is ever forgotten and the store need not be listed.
CREATE TABLE loose_objects (
  store          bigint NOT NULL,
  since          timestamptz NOT NULL DEFAULT now(),
  deleting_until timestamptz,                           -- until then, a deletion may still reach the store
  digest         bytea NOT NULL,
  PRIMARY KEY (store, digest)
);
CREATE INDEX loose_objects_since ON loose_objects (since);

-- Snapshots also go with their targets, so only a trigger sees each one go.
CREATE FUNCTION follow_object() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  IF old.store IS NOT NULL THEN
    INSERT INTO loose_objects (store, digest) VALUES (old.store, old.digest)
    ON CONFLICT (store, digest) DO UPDATE SET since = now();
  END IF;
  DELETE FROM loose_objects WHERE store = new.store AND digest = new.digest;
  RETURN NULL;
END $$;
CREATE TRIGGER object_taken AFTER INSERT ON snapshots FOR EACH ROW WHEN (new.store IS NOT NULL)
EXECUTE FUNCTION follow_object();
CREATE TRIGGER object_replaced AFTER UPDATE OF store, digest ON snapshots FOR EACH ROW
WHEN (old.store IS NOT NULL OR new.store IS NOT NULL) EXECUTE FUNCTION follow_object();
CREATE TRIGGER object_dropped AFTER DELETE ON snapshots FOR EACH ROW WHEN (old.store IS NOT NULL)
EXECUTE FUNCTION follow_object();

-- Where an object is, as words; null for a body in its row.
CREATE FUNCTION object_address(store bigint, digest bytea) RETURNS text LANGUAGE plpgsql STABLE STRICT AS $$
BEGIN
  RETURN (SELECT concat_ws(' ', location, endpoint, region, encode(digest, 'hex')) FROM stores WHERE id = store);
END $$;

-- Whether a source has news for a page that its fan-out has yet to bring: it changed, or it works again and the
-- snapshot was made without it.
CREATE FUNCTION is_behind(b baselines, s sources) RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
  SELECT coalesce(b.version < s.version, NOT s.missed AND s.fan_out_from IS NOT NULL)
$$;

-- What a request needs to know; the body only if its etag is not `known`. Planning this costs several times
-- what running it does. A function keeps its plan, behind a pooler too, and that plan must suit any size of table.
-- It looks at the page's sources itself, so that a change counts before its fan-out has reached the page.
DROP FUNCTION look_up_page;
CREATE FUNCTION look_up_page(
  target bigint, page text, wanted smallint, known bigint, awaited_from real,
  OUT is_target boolean, OUT not_html boolean, OUT outdated boolean, OUT withheld boolean,
  OUT invalidation_withholds boolean, OUT fresh_for float8, OUT leased boolean, OUT awaited boolean,
  OUT backing_off boolean, OUT failed_at float8, OUT rendered_at float8, OUT recent_render float8, OUT etag bigint,
  OUT status smallint, OUT html_bytes integer, OUT headers text, OUT body bytea, OUT changed_at float8,
  OUT sources text, OUT object text, OUT removed boolean, OUT horizon xid8)
LANGUAGE plpgsql STABLE SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off AS $$
#variable_conflict use_column
DECLARE
  began timestamptz;
  tried boolean;
BEGIN
  horizon := pg_snapshot_xmin(pg_current_snapshot());
  SELECT not_html, generation > rendered_generation, withheld_generation > rendered_generation,
         date_part('epoch', rendered_at - now()) + interval_s,
         lease_expires_at > now(), priority >= awaited_from, attempts > 0 AND due_at > now(),
         date_part('epoch', failed_at), date_part('epoch', rendered_at),
         CASE WHEN rendered_at > now() - interval '1 minute' THEN date_part('epoch', rendered_at - rendered_from) END,
         etag, status, html_bytes, headers, CASE WHEN etag IS DISTINCT FROM known THEN body END,
         date_part('epoch', coalesce(changed_at, stored_at)),
         CASE WHEN etag IS DISTINCT FROM known THEN object_address(store, digest) END, rendered_from, attempts > 0
  INTO not_html, outdated, withheld, fresh_for, leased, awaited, backing_off, failed_at, rendered_at, recent_render,
       etag, status, html_bytes, headers, body, changed_at, object, began, tried
  FROM targets LEFT JOIN snapshots ON target_id = target AND device = wanted
  WHERE id = target AND url = page;
  is_target := FOUND;
  IF etag IS NULL THEN
    removed := removal_of(page) IS NOT NULL;
    RETURN;
  END IF;

  SELECT outdated OR bool_or(is_behind(b, s)) OR (tried AND EXISTS (SELECT FROM suspicions WHERE target_id = target)),
         withheld OR bool_or(is_behind(b, s) AND withholds),
         (SELECT bool_or(withhold) FROM invalidations WHERE created_at > began AND starts_with(page, prefix)),
         string_agg(concat_ws(' ', s.id, changes, exposure_days, failures,
                              date_part('epoch', now() - greatest(s.probed_at, began)),
                              (rule IS NOT NULL AND EXISTS (
                                 SELECT FROM canaries c WHERE c.rule = s.rule AND tripped
                                   AND tripped_at > coalesce(s.probed_at, '-infinity')))::int,
                              origin), ' ')
  INTO outdated, withheld, invalidation_withholds, sources
  FROM baselines b JOIN sources s ON s.id = b.source_id WHERE b.target_id = target;
END $$;
