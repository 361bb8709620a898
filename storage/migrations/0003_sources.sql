CREATE TABLE sources (
  id            bigint PRIMARY KEY,                     -- hash of the request, and of the rule's name
  due_at        timestamptz NOT NULL DEFAULT now(),     -- 'epoch': a sitemap hinted at a change; a second on: taken
  probed_at     timestamptz,                            -- the last probe that succeeded
  changed_at    timestamptz,
  noisy_until   timestamptz,                            -- the fields in `shown` are ignored until then
  fingerprint   bigint,                                 -- of fields; null until seeded
  rule_hash     bigint NOT NULL DEFAULT 0,              -- of the rule that fields were read with
  shape_id      bigint,                                 -- hash of shape
  spread_from   bigint,                                 -- targets from this id on have yet to hear of an event
  version       integer NOT NULL DEFAULT 0,             -- advances when the answer differs
  changes       real NOT NULL DEFAULT 0,                -- faded evidence of its change rate
  exposure_days real NOT NULL DEFAULT 0,
  failures      smallint NOT NULL DEFAULT 0,            -- in a row
  noisy_renders smallint NOT NULL DEFAULT 0,            -- in a row, caused by fields that always differ
  disagreements smallint NOT NULL DEFAULT 0,            -- in a row: probes that found their last answer, not a render's
  repeats       smallint NOT NULL DEFAULT 0,            -- renders that saw fields in `unprobed` move again
  withholds     boolean NOT NULL DEFAULT false,         -- a change makes snapshots wrong, not just old
  shell         boolean NOT NULL DEFAULT false,         -- url is a sample of the pages with one app shell
  origin        text COLLATE "C" NOT NULL,
  rule          text COLLATE "C",                       -- null if learned
  shape         text,                                   -- null unless learned
  method        text NOT NULL,
  url           text NOT NULL,
  body          text NOT NULL,
  headers       text NOT NULL,                          -- a learned source's safe ones; a rule's are not stored
  failure       text,                                   -- of the last probe, if it failed
  etag          text NOT NULL DEFAULT '',
  last_modified text NOT NULL DEFAULT '',
  fields        text NOT NULL DEFAULT '',               -- the last answer, as JSON
  last_change   text NOT NULL DEFAULT '',               -- JSON: field, from, to
  streaks       text NOT NULL DEFAULT '',               -- JSON: for how many probes in a row a field has differed
  shown         text NOT NULL DEFAULT '',               -- JSON: noise that is not masked here, as a page shows it
  unprobed      text NOT NULL DEFAULT ''                -- JSON: fields that renders saw move since the last probe
) WITH (autovacuum_vacuum_scale_factor = 0.05);
CREATE INDEX sources_due ON sources (origin, due_at, id);
CREATE INDEX sources_rule ON sources (rule, id) WHERE rule IS NOT NULL;
CREATE INDEX sources_spreading ON sources (id) WHERE spread_from IS NOT NULL;
CREATE INDEX sources_changed ON sources (changed_at) WHERE changed_at IS NOT NULL;

CREATE TABLE baselines (
  source_id bigint NOT NULL REFERENCES sources,
  target_id bigint NOT NULL REFERENCES targets ON DELETE CASCADE,
  rule_hash bigint NOT NULL DEFAULT 0,                  -- the source's, when the render was stored
  version   integer NOT NULL,                           -- that the snapshot or last trigger accounts for
  noticed   integer NOT NULL,                           -- that the target's generation accounts for
  PRIMARY KEY (source_id, target_id)
);
CREATE INDEX baselines_target ON baselines (target_id);

-- How each field of a learned URL shape behaves. Only fields that ever differed have a row.
CREATE TABLE noise (
  shape_id          bigint NOT NULL,
  field             text COLLATE "C" NOT NULL,
  probes            real NOT NULL DEFAULT 0,
  differed          real NOT NULL DEFAULT 0,
  differs_on_repeat boolean NOT NULL DEFAULT false,
  masked            boolean NOT NULL DEFAULT false,
  PRIMARY KEY (shape_id, field)
);

-- Routes where a routine render found a change that no probe saw. Their pages are not verified.
CREATE TABLE distrusted_routes (
  route      bigint PRIMARY KEY,
  name       text NOT NULL,
  missed_at  timestamptz NOT NULL DEFAULT now(),
  missed     integer NOT NULL DEFAULT 1,
  apply_from bigint                                     -- targets from this id on may still be verified
);

CREATE TABLE canaries (
  rule       text COLLATE "C" PRIMARY KEY,
  probed_at  timestamptz NOT NULL DEFAULT now(),
  tripped_at timestamptz,
  in_doubt   boolean NOT NULL DEFAULT false             -- until the pass that the trip started has ended
);

-- Exactly one row: the present or last routine pass.
CREATE TABLE sweep (
  started_at     timestamptz,
  ended_at       timestamptz,
  total          bigint NOT NULL DEFAULT 0,
  probed         bigint NOT NULL DEFAULT 0,
  triggered      bigint NOT NULL DEFAULT 0,             -- counted only under probe.trigger.max_per_pass
  bound_rules    bigint NOT NULL DEFAULT 0,             -- hash of the rules that targets were last bound to
  bound_listings bigint NOT NULL DEFAULT 0
);
INSERT INTO sweep DEFAULT VALUES;

-- Whether a target has earned the verified interval.
CREATE FUNCTION is_verifiable(target bigint, tied boolean, target_route bigint) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN tied
    AND NOT EXISTS (SELECT FROM distrusted_routes WHERE route = target_route)
    AND coalesce((SELECT bool_and(s.probed_at IS NOT NULL AND s.failures < 3 AND s.noisy_renders < 3
                                  AND s.rule_hash = b.rule_hash)
                  FROM baselines b JOIN sources s ON s.id = b.source_id WHERE b.target_id = target), false);
END $$;
