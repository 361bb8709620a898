-- Exactly one row: the walk that is running, or else the last one.
CREATE TABLE walk (
  number         bigint NOT NULL DEFAULT 0,               -- fences a node that lost the role in mid-walk
  node_id        bigint,                                  -- set until the walk ends
  requested      boolean NOT NULL DEFAULT false,
  next_at        timestamptz DEFAULT now(),               -- null: only on request
  settings       bigint,                                  -- hash of those it started with
  failures       integer NOT NULL DEFAULT 0,              -- in a row, counting the running walk
  started_at     timestamptz,
  sitemaps       bigint NOT NULL DEFAULT 0,
  sitemaps_left  bigint NOT NULL DEFAULT 0,
  urls           bigint NOT NULL DEFAULT 0,
  skipped        bigint NOT NULL DEFAULT 0,
  created        bigint NOT NULL DEFAULT 0,
  created_soon   bigint NOT NULL DEFAULT 0,
  unlisted       bigint NOT NULL DEFAULT 0,
  owes_listings  boolean NOT NULL DEFAULT false,          -- cluster.listings has yet to advance
  ended_at       timestamptz,                             -- this and the rest: of the last walk that ended
  seconds        double precision,
  outcome        text,
  message        text,
  warning        text
);
INSERT INTO walk DEFAULT VALUES;

-- One row per sitemap document. Its pages are here, so that "not modified" needs nothing of targets.
CREATE TABLE sitemaps (
  id            bigint PRIMARY KEY,                       -- hash of url
  read_at       timestamptz NOT NULL,
  keyed_by      bigint NOT NULL,                          -- hash of site.origins and routes at that read
  skipped       bigint NOT NULL,
  believed      bigint NOT NULL,                          -- its size before `departed` left
  held_since    timestamptz,
  trials        integer NOT NULL,                         -- moved lastmods that a render has judged
  changed       integer NOT NULL,                         -- of those, pages that did change
  stamp         bigint NOT NULL,                          -- the newest lastmod when nearly all last moved
  stamped_at    timestamptz,
  from_robots   boolean NOT NULL,                         -- robots.txt named it
  url           text NOT NULL,                            -- after redirects
  etag          text NOT NULL,
  last_modified text NOT NULL,
  children      text NOT NULL,                            -- a URL a line
  pages         bytea NOT NULL,                           -- 8 bytes of target id and 4 of lastmod each, by id
  departed      bytea NOT NULL                            -- likewise: once here, and not unlisted yet
);
-- Hashes do not compress.
ALTER TABLE sitemaps ALTER pages SET STORAGE EXTERNAL, ALTER departed SET STORAGE EXTERNAL;

-- Pages whose lastmod moved, until a render shows whether they changed.
CREATE TABLE lastmod_trials (
  sitemap_id bigint NOT NULL REFERENCES sitemaps ON DELETE CASCADE,
  target_id  bigint NOT NULL,
  opened_at  timestamptz NOT NULL DEFAULT now(),
  text_hash  bigint NOT NULL,                             -- the least of its snapshots' at that time
  PRIMARY KEY (sitemap_id, target_id)
);

-- How many targets took the fast path when, for its cap within a window.
CREATE TABLE fast_path_grants (
  granted_at timestamptz NOT NULL DEFAULT now(),
  targets    integer NOT NULL
);
