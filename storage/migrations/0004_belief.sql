CREATE TABLE sites (
  id            bigint PRIMARY KEY,                     -- 0 is the site of [site]
  name          text NOT NULL DEFAULT 'default',
  removed_at    timestamptz,                            -- from the settings
  retry_at      timestamptz,                            -- its origin asked that nothing be rendered until then
  has_sitemap   boolean,                                -- null until a walk can tell
  robots        text NOT NULL DEFAULT '[]'              -- JSON: the rules that bind the following of links
);
INSERT INTO sites (id) VALUES (0);
ALTER TABLE cluster ADD homes bigint NOT NULL DEFAULT 0; -- hash of which origins each site had when last applied

-- One row for each site. A number names one walk among those of all sites.
CREATE SEQUENCE walk_numbers;
SELECT setval('walk_numbers', number + 1) FROM walk;
ALTER TABLE walk ADD site bigint PRIMARY KEY DEFAULT 0;
ALTER TABLE fast_path_grants ADD site bigint NOT NULL DEFAULT 0;
ALTER TABLE sitemaps ADD site bigint NOT NULL DEFAULT 0;

-- What is known of where a snapshot came from moves off the table that claims rewrite.
ALTER TABLE snapshots
  DROP shrunk_to,
  ADD changed_at  timestamptz,                          -- of its content; null stands for stored_at
  ADD route       bigint NOT NULL DEFAULT 0,            -- hash of its route
  ADD gist        bigint NOT NULL DEFAULT 0,
  ADD title       bigint NOT NULL DEFAULT 0,            -- these three are its look
  ADD heading     bigint NOT NULL DEFAULT 0,
  ADD words       text NOT NULL DEFAULT '',
  ADD marks       smallint,                             -- null: the facts are to be read from the body
  ADD unexplained boolean NOT NULL DEFAULT false,
  ADD gaps        text;                                 -- JSON: why it is not verified
UPDATE snapshots s
SET route = coalesce(t.route, 0),
    gaps = CASE WHEN NOT t.tied
                THEN '[{"why": "Version 0.1.0 could not probe all that it read. Its next render will say more."}]' END
FROM targets t WHERE t.id = s.target_id;
CREATE INDEX snapshots_witnesses ON snapshots (route, target_id) WHERE status = 200;

ALTER TABLE targets
  DROP route,
  DROP tied,
  ADD site    bigint NOT NULL DEFAULT 0,
  ADD dropped boolean NOT NULL DEFAULT false;           -- a sitemap listed it once

DROP INDEX targets_due, targets_priority, targets_backlog;
CREATE INDEX targets_due ON targets (site, interval_s, due_at);
CREATE INDEX targets_priority ON targets (site, priority DESC, due_at) WHERE priority > 0;
CREATE INDEX targets_backlog ON targets (site, backlog_rank DESC) WHERE backlog_rank IS NOT NULL;

ALTER TABLE invalidations
  ADD handed integer NOT NULL DEFAULT 0,                -- targets given to the backlog so far
  ADD site   bigint;                                    -- theirs

-- Pages that were found by a link.
CREATE TABLE links (
  target_id bigint PRIMARY KEY REFERENCES targets ON DELETE CASCADE,
  linked_at timestamptz NOT NULL DEFAULT now(),
  depth     smallint NOT NULL                           -- links from the home page
);

-- Pages whose results are held.
CREATE TABLE suspicions (
  target_id   bigint PRIMARY KEY REFERENCES targets ON DELETE CASCADE,
  incident_id bigint,
  since       timestamptz NOT NULL,
  until       timestamptz NOT NULL,
  asked_at    timestamptz NOT NULL,
  cleared     boolean NOT NULL,
  released    boolean NOT NULL DEFAULT false,           -- it is to join the backlog, for another render
  worsening   text NOT NULL                             -- JSON
);
CREATE INDEX suspicions_incident ON suspicions (incident_id);
CREATE INDEX suspicions_released ON suspicions (target_id) WHERE released;

CREATE TABLE incidents (
  id        bigint PRIMARY KEY,
  site      bigint NOT NULL,
  since     timestamptz NOT NULL,
  ended_at  timestamptz,
  sentinels bigint[] NOT NULL,
  worsening text NOT NULL
);

CREATE TABLE acceptances (
  site        bigint NOT NULL,
  accepted_at timestamptz NOT NULL,
  route       bigint,                                   -- null: any
  prefix      text COLLATE "C" NOT NULL,
  worsening   text NOT NULL
);

-- One row for each type in a transaction. Memory caches start empty, so the old log is of no use.
DROP TABLE page_changes;
CREATE TABLE events (
  id          bigint GENERATED ALWAYS AS IDENTITY,
  xid         xid8 NOT NULL DEFAULT pg_current_xact_id(),
  at          timestamptz NOT NULL DEFAULT clock_timestamp(),
  site        bigint NOT NULL,
  incident_id bigint,
  type        text NOT NULL,
  target_ids  bigint[] NOT NULL
);
CREATE INDEX events_xid ON events (xid);

CREATE TABLE credentials (
  id     bigint PRIMARY KEY,                            -- hash of the origin and their names
  secret text NOT NULL                                  -- JSON: the newest that a render saw
);

-- The prior of a field's history, for the sources of one shape.
CREATE TABLE shapes (
  id      bigint PRIMARY KEY,
  history text NOT NULL
);
INSERT INTO shapes
SELECT shape_id, json_object_agg(field, json_build_object('restlessness', 16, 'effect', 'hidden'))::text
FROM noise WHERE masked GROUP BY shape_id;

ALTER TABLE sources RENAME spread_from TO fan_out_from; -- targets from this id on have yet to hear of it
ALTER INDEX sources_spreading RENAME TO sources_fanning_out;
ALTER TABLE sources RENAME disagreements TO disputes;
ALTER TABLE sources
  ALTER fields DROP NOT NULL, ALTER fields DROP DEFAULT, -- null until it is first read
  ADD site           bigint NOT NULL DEFAULT 0,
  ADD credentials_id bigint,
  ADD fan_out_paced  boolean NOT NULL DEFAULT false,    -- it carries a change to more pages than one step reaches
  ADD fan_out_again  boolean NOT NULL DEFAULT false,    -- once it ends, for the pages that it had passed
  ADD read_at        timestamptz,
  ADD kind           smallint NOT NULL DEFAULT 1,
  ADD lane           smallint NOT NULL DEFAULT 1,
  ADD strays         smallint NOT NULL DEFAULT 0,
  ADD missed         boolean NOT NULL DEFAULT false,
  ADD ailment        text DEFAULT 'has not been probed yet', -- null while it is healthy
  ADD list_sums      text,                              -- JSON: by field
  ADD history        text;                              -- JSON: by field

-- A change that renders saw and left for the next probe to report is kept as a move of its field.
UPDATE sources
SET kind = CASE WHEN rule IS NOT NULL THEN 0 WHEN shell THEN 3
                WHEN id IN (SELECT source_id FROM baselines JOIN targets t ON t.id = target_id
                            JOIN sources s ON s.id = source_id AND s.url = split_part(t.url, '#', 1)) THEN 2
                ELSE 1 END,
    lane = CASE WHEN due_at < '1971-01-01' THEN 2 WHEN probed_at IS NULL THEN 1 ELSE 0 END,
    fields = CASE WHEN fingerprint IS NOT NULL THEN fields END,
    ailment = CASE WHEN failures >= 3 THEN 'fails when it is probed'
                   WHEN probed_at IS NULL THEN 'has not been probed yet'
                   WHEN noisy_renders >= 3 THEN 'has a field that never stops moving' END,
    history = CASE WHEN shown <> '' OR repeats > 3 THEN (
      SELECT jsonb_object_agg(field, past)::text FROM (
        SELECT key, jsonb_build_object('restlessness', CASE WHEN noisy_renders >= 3 THEN 16 ELSE 1 END, 'effect', 'shown')
        FROM jsonb_each_text(nullif(shown, '')::jsonb)
        UNION ALL
        SELECT key, jsonb_build_object('restlessness', 1, 'moved_from', value)
        FROM jsonb_each_text(nullif(unprobed, '')::jsonb) WHERE repeats > 3) AS h(field, past)) END;

-- The backlog alone says that a change awaits its trigger. A page that 0.1.0 stored without a source was left
-- a version behind it, with no fan-out under way.
ALTER TABLE baselines DROP version;
ALTER TABLE baselines RENAME noticed TO version;        -- that the target's generation accounts for
ALTER TABLE baselines
  ALTER version DROP NOT NULL,                          -- null: the snapshot was made without the source
  ADD steady   bigint NOT NULL DEFAULT 0,
  ADD fullness smallint NOT NULL DEFAULT 1,
  ADD tied     boolean NOT NULL DEFAULT true,
  ADD moving   text;
ALTER TABLE baselines ALTER tied SET DEFAULT false, ALTER fullness SET DEFAULT 0;
UPDATE baselines b SET fullness = CASE WHEN strpos(s.fields, '/*') > 0 THEN 2 ELSE 0 END
FROM sources s
WHERE s.id = b.source_id AND (s.fields IS NULL OR s.fields ~ '/\*|^\{"status":"[^"]*"\}$|^\{("[^"]*":"(null|\[\]|\{\})",?)*\}$');
WITH waiting AS (
  UPDATE baselines b SET version = NULL, tied = false
  FROM sources s WHERE s.id = b.source_id AND b.version < s.version AND s.fan_out_from IS NULL
  RETURNING source_id
)
UPDATE sources SET missed = true WHERE id IN (SELECT source_id FROM waiting);

DROP TABLE noise;
DROP INDEX sources_due;
ALTER TABLE sources
  DROP fingerprint, DROP shell, DROP noisy_until, DROP noisy_renders, DROP repeats, DROP streaks, DROP shown,
  DROP unprobed;
CREATE INDEX sources_due ON sources (origin, lane, due_at, id);

-- Probes of another party's origin, by the day.
CREATE TABLE origin_budgets (
  origin    text PRIMARY KEY,
  day       date NOT NULL DEFAULT current_date,
  spent     bigint NOT NULL DEFAULT 0,
  allowance bigint NOT NULL,
  sources   bigint NOT NULL DEFAULT 0
);

-- Stored counts are reused for a while, and gain two members.
UPDATE census SET counts = jsonb_set(counts, '{targets,held}', '0') || '{"open_incidents": 0}';

ALTER TABLE sweep RENAME bound_rules TO applied_rules;
ALTER TABLE sweep RENAME bound_listings TO applied_listings;
ALTER TABLE canaries RENAME in_doubt TO tripped;        -- until the pass that the trip started has ended

-- What on_result decides for one page, for a fan-out to apply to many.
DROP FUNCTION is_verifiable;
CREATE FUNCTION is_verifiable(target bigint) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN coalesce((SELECT bool_and(b.tied AND s.ailment IS NULL AND s.rule_hash = b.rule_hash)
                   FROM baselines b JOIN sources s ON s.id = b.source_id WHERE b.target_id = target)
              AND (SELECT bool_and(gaps IS NULL AND route NOT IN (SELECT route FROM distrusted_routes))
                   FROM snapshots WHERE target_id = target), false);
END $$;
