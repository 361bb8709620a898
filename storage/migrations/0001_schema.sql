-- One row per page. Claims and results rewrite it, so whatever is large lives elsewhere.
CREATE TABLE targets (
  id                  bigint PRIMARY KEY,                 -- hash of url
  due_at              timestamptz NOT NULL,               -- under a lease: when to offer it again
  lease               bigint,                             -- the token's random half
  leased_at           timestamptz,
  lease_expires_at    timestamptz,
  rendered_from       timestamptz,                        -- when the stored render's lease was taken
  rendered_at         timestamptz,
  detected_at         timestamptz,                        -- the oldest change that no snapshot shows yet
  backlog_at          timestamptz,                        -- when it came to need a trigger
  asked_at            timestamptz,                        -- the last crawler request
  unlisted_at         timestamptz,                        -- or when it was created, if never listed
  gone_since          timestamptz,                        -- answering 404 or 410, or not HTML
  failed_at           timestamptz,
  lastmod             bigint,                             -- seconds since 1970, as the sitemap says
  route               bigint,                             -- hash of its route, as of the last render
  interval_s          integer NOT NULL DEFAULT 0,         -- 0 until the first render ends
  routine_s           integer NOT NULL DEFAULT 0,         -- what interval_s is while not verified
  priority            real NOT NULL DEFAULT 0,            -- 0 routine; 1 + demand changed; 5e8 discovered; 1e9 awaited
  backlog_rank        real,                               -- set while it needs a trigger: its demand
  demand              real NOT NULL DEFAULT 0,            -- requests, faded as of asked_at
  generation          integer NOT NULL DEFAULT 0,         -- advances with each detection
  withheld_generation integer NOT NULL DEFAULT 0,         -- the last that made the snapshot wrong
  lease_generation    integer NOT NULL DEFAULT 0,
  rendered_generation integer NOT NULL DEFAULT 0,         -- outdated while behind generation
  attempts            smallint NOT NULL DEFAULT 0,        -- leases since the last good result
  listed              boolean NOT NULL,
  requeue             boolean NOT NULL DEFAULT false,     -- made due during a lease that cannot cover it
  probed_before       boolean NOT NULL DEFAULT false,     -- its rule's source, just before the last lease
  tied                boolean NOT NULL DEFAULT false,     -- its baselines are all that the render read
  verified            boolean NOT NULL DEFAULT false,     -- tied, and every source is probed with success
  not_html            boolean NOT NULL DEFAULT false,
  url                 text COLLATE "C" NOT NULL,
  failure             text
) WITH (autovacuum_vacuum_scale_factor = 0.02, autovacuum_analyze_scale_factor = 0.05);

-- Few intervals exist, so the latest target relative to its interval heads one of a few ranges.
CREATE INDEX targets_due ON targets (interval_s, due_at);
CREATE INDEX targets_priority ON targets (priority DESC, due_at) WHERE priority > 0;
CREATE INDEX targets_backlog ON targets (backlog_rank DESC) WHERE backlog_rank IS NOT NULL;
CREATE INDEX targets_unlisted ON targets (unlisted_at) WHERE NOT listed;
CREATE INDEX targets_failed ON targets (failed_at) WHERE failed_at IS NOT NULL;

-- Demand fades by 1/e in a week, so a steady page settles at its requests per week.
CREATE FUNCTION demand_now(demand real, asked_at timestamptz) RETURNS real LANGUAGE sql STABLE
RETURN coalesce(demand * exp(-least(date_part('epoch', now() - asked_at) / 604800, 20)), 0);

CREATE FUNCTION rfc3339(moment timestamptz) RETURNS text LANGUAGE sql STABLE
RETURN to_char(moment AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.MS"Z"');

CREATE TABLE snapshots (
  target_id   bigint NOT NULL REFERENCES targets ON DELETE CASCADE,
  etag        bigint NOT NULL,                            -- hash of status, headers and HTML
  text_hash   bigint NOT NULL DEFAULT 0,                  -- hash of status and visible text
  content_hash bigint NOT NULL DEFAULT 0,                 -- as etag, without tokens that differ per request
  stored_at   timestamptz NOT NULL DEFAULT now(),
  html_bytes  integer NOT NULL,
  text_bytes  integer NOT NULL,                           -- visible text, to notice a sharp shrink
  shrunk_to   integer,                                    -- text_bytes of a render awaiting confirmation
  device      smallint NOT NULL,
  status      smallint NOT NULL,
  headers     text NOT NULL,                              -- "name: value\r\n" lines, safe to replay
  body        bytea NOT NULL,                             -- gzip; empty if the HTML is
  PRIMARY KEY (target_id, device)
);
ALTER TABLE snapshots ALTER body SET STORAGE EXTERNAL;

-- Which targets each transaction changed, for the memory caches of other nodes. Rows last ten minutes.
CREATE TABLE page_changes (
  xid        xid8 NOT NULL DEFAULT pg_current_xact_id(),
  logged_at  timestamptz NOT NULL DEFAULT clock_timestamp(),
  target_ids bigint[]                                     -- null: any target
);
CREATE INDEX page_changes_xid ON page_changes (xid);

-- Outdates every target under the prefix whose rendered_from is before created_at.
CREATE TABLE invalidations (
  id         bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  created_at timestamptz NOT NULL DEFAULT clock_timestamp(),
  fed_to     bigint,                                      -- the last target id handed to the backlog
  fed        boolean NOT NULL DEFAULT false,
  withhold   boolean NOT NULL,
  prefix     text COLLATE "C" NOT NULL
);

-- What a request needs to know; the body only if its etag is not `held`. Planning this costs several times
-- what running it does. A function keeps its plan, behind a pooler too, and that plan must suit any size of table.
CREATE FUNCTION look_up_page(target bigint, wanted smallint, held bigint, awaited_from real)
RETURNS TABLE (url text, not_html boolean, outdated boolean, withheld boolean, invalidation_withholds boolean,
               fresh_for float8, leased boolean, awaited boolean, backing_off boolean, failed_at float8,
               rendered_at float8, recent_render float8, etag bigint, status smallint, html_bytes integer,
               headers text, body bytea)
LANGUAGE plpgsql STABLE SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off AS $$
#variable_conflict use_column
BEGIN
  RETURN QUERY
  SELECT url, not_html, generation > rendered_generation, withheld_generation > rendered_generation,
         (SELECT bool_or(withhold) FROM invalidations WHERE created_at > rendered_from AND starts_with(url, prefix)),
         date_part('epoch', rendered_at - now()) + interval_s,
         lease_expires_at > now(), priority >= awaited_from, attempts > 0 AND due_at > now(),
         date_part('epoch', failed_at), date_part('epoch', rendered_at),
         CASE WHEN rendered_at > now() - interval '1 minute' THEN date_part('epoch', rendered_at - rendered_from) END,
         etag, status, html_bytes, headers, CASE WHEN etag IS DISTINCT FROM held THEN body END
  FROM targets LEFT JOIN snapshots ON target_id = target AND device = wanted
  WHERE id = target;
END $$;

CREATE TABLE nodes (
  id         bigint PRIMARY KEY,
  started_at timestamptz NOT NULL DEFAULT now(),
  seen_at    timestamptz NOT NULL DEFAULT now(),
  name       text NOT NULL,
  version    text NOT NULL,
  roles      text NOT NULL
);

-- The lease rows of the roles that one node holds at a time.
CREATE TABLE singletons (
  role       text PRIMARY KEY,
  node_id    bigint,
  expires_at timestamptz NOT NULL DEFAULT '-infinity'
);
INSERT INTO singletons (role) VALUES ('ingest'), ('probe');

-- Nodes reserve stretches of an origin's request time here, which makes its rate limit cluster-wide.
CREATE UNLOGGED TABLE origin_shares (
  origin  text NOT NULL,
  share   smallint NOT NULL,
  rate    double precision NOT NULL,                      -- that free_at was reckoned with
  free_at timestamptz NOT NULL,
  PRIMARY KEY (origin, share)
);

-- Exactly one row.
CREATE TABLE cluster (
  paused   boolean NOT NULL DEFAULT false,
  listings bigint NOT NULL DEFAULT 0                      -- advances when a walk creates targets
);
INSERT INTO cluster DEFAULT VALUES;

-- Counts of the whole cluster, the latest of each minute, for a day.
CREATE TABLE census (
  minute   timestamptz PRIMARY KEY,
  taken_at timestamptz NOT NULL,
  cost     interval NOT NULL,
  counts   jsonb NOT NULL
);
