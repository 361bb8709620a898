-- The audit

-- Pages whose snapshot has been written since it was last audited.
CREATE TABLE unaudited (
  id          bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  target_id   bigint NOT NULL,
  shell_title boolean NOT NULL DEFAULT false              -- only the render can tell this
);
INSERT INTO unaudited (target_id) SELECT DISTINCT target_id FROM snapshots;
ALTER TABLE cluster ADD auditing_until timestamptz NOT NULL DEFAULT '-infinity'; -- one node has its turn until then

CREATE TABLE audits (
  target_id bigint PRIMARY KEY REFERENCES targets ON DELETE CASCADE,
  title_key bigint,                                       -- hash of site and title; null if it is not to be indexed
  flaws     integer NOT NULL,                             -- a bit for each Flaw that the page alone shows
  twin      boolean NOT NULL DEFAULT false,               -- another page has had the same title_key
  title     text NOT NULL,
  links     bigint[] NOT NULL                             -- to targets
);
CREATE INDEX audits_title ON audits (title_key, twin) WHERE title_key IS NOT NULL;
CREATE INDEX audits_links ON audits USING gin (links);

CREATE FUNCTION unverified_because(t targets) RETURNS text[] LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN ARRAY(
    SELECT 'It has not been rendered yet.' WHERE t.rendered_at IS NULL
    UNION SELECT json_array_elements(gaps::json) ->> 'why' FROM snapshots WHERE target_id = t.id
    UNION SELECT 'It is not HTML.' WHERE t.not_html
    UNION SELECT 'Probes missed a change on its route. A rule that watches the right source mends that.'
    FROM snapshots JOIN distrusted_routes USING (route) WHERE target_id = t.id
    UNION SELECT format('Its source %s %s.', split_part(s.url, '?', 1), coalesce(s.ailment,
                        'is not known to have answered the render as it answers probes. The next render mends that'))
    FROM baselines b JOIN sources s ON s.id = source_id
    WHERE b.target_id = t.id AND b.version IS NOT NULL AND (s.ailment IS NOT NULL OR NOT tied OR s.rule_hash <> b.rule_hash)
    ORDER BY 1);
END $$;

-- Removals

CREATE TABLE removals (
  id         bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  created_at timestamptz NOT NULL DEFAULT now(),
  exact      boolean NOT NULL,                            -- it names one page, and not all that start so
  prefix     text COLLATE "C" NOT NULL
);
CREATE INDEX removals_exact ON removals USING hash (prefix) WHERE exact;
CREATE INDEX removals_prefixes ON removals (id) WHERE NOT exact;

-- The removal that covers a URL, or null.
CREATE FUNCTION removal_of(page text) RETURNS bigint LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN coalesce((SELECT id FROM removals WHERE exact AND prefix = page COLLATE "C" LIMIT 1),
                  (SELECT id FROM removals WHERE NOT exact AND starts_with(page COLLATE "C", prefix) LIMIT 1));
END $$;

-- The feed

-- A page that was created before its site's first walk ended belongs to the first fill.
ALTER TABLE targets ADD known_since timestamptz NOT NULL DEFAULT now();
CREATE TABLE first_walks (
  site     bigint PRIMARY KEY,
  ended_at timestamptz NOT NULL DEFAULT now()
);
INSERT INTO first_walks (site) SELECT DISTINCT site FROM walk WHERE outcome <> 'failed';
CREATE FUNCTION note_first_walk() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  INSERT INTO first_walks (site) VALUES (new.site) ON CONFLICT DO NOTHING;
  RETURN NULL;
END $$;
CREATE TRIGGER first_walk AFTER UPDATE OF outcome ON walk FOR EACH ROW WHEN (new.outcome <> 'failed')
EXECUTE FUNCTION note_first_walk();

ALTER TABLE snapshots ADD change_seen_at timestamptz;     -- when the change that this body shows was detected

-- The events that people and other programs follow, a row for each page or incident. The first fill has none.
CREATE TABLE feed (
  key          bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  id           bigint,                                    -- given after the commit, so that ids appear in order
  at           timestamptz NOT NULL DEFAULT clock_timestamp(),
  site         bigint NOT NULL,
  target_id    bigint,
  incident_id  bigint,
  detected_at  timestamptz,
  indexnow_at  timestamptz,                               -- when IndexNow took or refused it
  webhook_at   timestamptz,
  fetched_at   timestamptz,                               -- by a crawler, for the first time since
  refused      boolean NOT NULL DEFAULT false,            -- by IndexNow
  type         text NOT NULL,
  url          text COLLATE "C",
  reason       text                                       -- of an incident
);
CREATE SEQUENCE feed_ids;
CREATE INDEX feed_order ON feed (id, key);
CREATE INDEX feed_target ON feed (target_id);
CREATE INDEX feed_for_indexnow ON feed (site, key) WHERE indexnow_at IS NULL AND url IS NOT NULL;
CREATE INDEX feed_for_webhook ON feed (id) WHERE webhook_at IS NULL;

-- Where announcements go: the webhook, and IndexNow for each origin.
CREATE TABLE channels (
  name      text PRIMARY KEY,
  next_at   timestamptz NOT NULL,                         -- no node sends before then
  failures  integer NOT NULL DEFAULT 0,                   -- in a row
  batch_end bigint,                                       -- the last id of a message that must be sent again
  failure   text
);

-- Crawls

CREATE TABLE crawls (
  id        bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  at        timestamptz NOT NULL,
  site      bigint NOT NULL,
  target_id bigint NOT NULL,                              -- there may be no such target
  requests  integer NOT NULL,                             -- more than 1 where a burst was merged
  status    smallint NOT NULL,
  crawler   text NOT NULL,
  answer    text NOT NULL,
  url       text COLLATE "C" NOT NULL
);
CREATE INDEX crawls_target ON crawls (target_id, id);

CREATE TABLE crawl_days (
  day      date NOT NULL,                                 -- in UTC
  site     bigint NOT NULL,
  crawler  text NOT NULL,
  requests bigint NOT NULL,
  PRIMARY KEY (day, site, crawler)
);

-- Which crawlers have ever fetched a target. It outlasts the rows of crawls.
CREATE TABLE fetches (
  target_id bigint NOT NULL REFERENCES targets ON DELETE CASCADE,
  crawler   text NOT NULL,
  PRIMARY KEY (target_id, crawler)
);

-- Stored counts are reused for a while, and gain these members.
UPDATE census SET counts = jsonb_set(counts, '{targets,not_html}', '0') || '{"failing_sources": 0, "by_site": {}}';
