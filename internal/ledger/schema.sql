-- Keys are BLOBs, so that they compare as bytes. Times are Unix microseconds, 0 for never.

CREATE TABLE ledger (
  id         TEXT NOT NULL,
  unreadable INTEGER NOT NULL DEFAULT 0
);

-- What must outlive a job when it is reset.
CREATE TABLE names (
  name   TEXT PRIMARY KEY,
  starts INTEGER NOT NULL DEFAULT 0,
  resets INTEGER NOT NULL DEFAULT 0
) WITHOUT ROWID;

CREATE TABLE jobs (
  id           INTEGER PRIMARY KEY AUTOINCREMENT,
  name         TEXT NOT NULL UNIQUE,
  kind         TEXT NOT NULL,
  src          TEXT NOT NULL,
  filter       TEXT NOT NULL,
  after        BLOB NOT NULL,
  upto         BLOB NOT NULL,
  stage        TEXT NOT NULL DEFAULT '',
  dst          TEXT NOT NULL DEFAULT '',
  strip        TEXT NOT NULL DEFAULT '',
  pinned       INTEGER NOT NULL DEFAULT 0,
  pass         INTEGER NOT NULL DEFAULT 0,
  adopted_from TEXT NOT NULL DEFAULT '',
  adopted_pass INTEGER NOT NULL DEFAULT 0,
  counts       TEXT NOT NULL DEFAULT '{}',
  share        REAL NOT NULL DEFAULT 0,
  last_total   INTEGER NOT NULL DEFAULT 0,
  error        TEXT NOT NULL DEFAULT '',
  error_class  TEXT NOT NULL DEFAULT '',
  host         TEXT NOT NULL DEFAULT '',
  pid          INTEGER NOT NULL DEFAULT 0,
  pass_began   INTEGER NOT NULL DEFAULT 0,
  run_began    INTEGER NOT NULL DEFAULT 0,
  updated      INTEGER NOT NULL DEFAULT 0,
  completed    INTEGER NOT NULL DEFAULT 0
);

CREATE TABLE ranges (
  job       INTEGER NOT NULL,
  after     BLOB NOT NULL,
  upto      BLOB NOT NULL,
  clean     INTEGER NOT NULL,
  run       INTEGER NOT NULL,
  listed_at INTEGER NOT NULL,
  counts    TEXT NOT NULL,
  PRIMARY KEY (job, after)
) WITHOUT ROWID;

CREATE TABLE failures (
  job    INTEGER NOT NULL,
  key    BLOB NOT NULL,
  class  TEXT NOT NULL,
  first  INTEGER NOT NULL,
  last   INTEGER NOT NULL,
  report TEXT NOT NULL,
  PRIMARY KEY (job, key)
) WITHOUT ROWID;

-- The rows of failures by class, so that no cap makes counting them slow.
CREATE TABLE stored (
  job   INTEGER NOT NULL,
  class TEXT NOT NULL,
  n     INTEGER NOT NULL,
  PRIMARY KEY (job, class)
) WITHOUT ROWID;

CREATE TRIGGER failure_added AFTER INSERT ON failures BEGIN
  INSERT INTO stored VALUES (new.job, new.class, 1) ON CONFLICT DO UPDATE SET n = n + 1;
END;
CREATE TRIGGER failure_dropped AFTER DELETE ON failures BEGIN
  UPDATE stored SET n = n - 1 WHERE job = old.job AND class = old.class;
END;
CREATE TRIGGER failure_changed AFTER UPDATE OF class ON failures BEGIN
  UPDATE stored SET n = n - 1 WHERE job = old.job AND class = old.class;
  INSERT INTO stored VALUES (new.job, new.class, 1) ON CONFLICT DO UPDATE SET n = n + 1;
END;

CREATE TABLE samples (
  slot    INTEGER NOT NULL,
  job     INTEGER NOT NULL,
  objects INTEGER NOT NULL,
  bytes   INTEGER NOT NULL,
  PRIMARY KEY (slot, job)
) WITHOUT ROWID;

CREATE TABLE sources (
  id       INTEGER PRIMARY KEY,
  src      TEXT NOT NULL UNIQUE,
  pending  INTEGER NOT NULL DEFAULT 0,
  last_seq INTEGER NOT NULL DEFAULT 0,
  follower INTEGER NOT NULL DEFAULT 0
);

-- state: 0 waiting, 1 handed out, 2 backing off, 3 parked.
-- turn: since, the sequence number, when it is due, and when it was parked, in that order.
CREATE TABLE events (
  source INTEGER NOT NULL,
  key    BLOB NOT NULL,
  state  INTEGER NOT NULL,
  turn   INTEGER NOT NULL,
  since  INTEGER NOT NULL,
  again  INTEGER NOT NULL DEFAULT 0,
  tries  INTEGER NOT NULL DEFAULT 0,
  class  TEXT NOT NULL DEFAULT '',
  report TEXT NOT NULL DEFAULT '',
  PRIMARY KEY (source, key)
) WITHOUT ROWID;

CREATE INDEX events_in_turn ON events (source, state, turn);
CREATE INDEX events_failed ON events (source, state, class, since) WHERE state >= 2;

-- Events that came in a burst, and are yet to be merged into events. keys is a JSON array of n hex strings.
CREATE TABLE inbox (
  id     INTEGER PRIMARY KEY,
  source INTEGER NOT NULL,
  at     INTEGER NOT NULL,
  n      INTEGER NOT NULL,
  keys   TEXT NOT NULL
);

CREATE INDEX inbox_of_source ON inbox (source);

CREATE TABLE unreadable (
  id     INTEGER PRIMARY KEY,
  at     INTEGER NOT NULL,
  reason TEXT NOT NULL,
  size   INTEGER NOT NULL,
  body   BLOB NOT NULL
);
