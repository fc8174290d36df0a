-- A database as release 0.1 left it when it was killed. Never edit it: later releases must open it as it is.
-- #1 is reviewed, #2's job was running, #3's job is queued, and #4 has only its delivery.
BEGIN TRANSACTION;
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('0001');
CREATE TABLE application_versions (
    version_id TEXT NOT NULL PRIMARY KEY,
    version_name TEXT NOT NULL UNIQUE,
    version_timestamp INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000),
    created_at INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000)
, "application_name" TEXT DEFAULT NULL);
INSERT INTO "application_versions" VALUES('65788bb7-4f29-4965-b43d-f0fe3f45c30d','jobs-1',1798196129000,1798196129000,'skipjack');
CREATE TABLE bookmarks (
	name TEXT NOT NULL, 
	moment DOUBLE NOT NULL, 
	PRIMARY KEY (name)
);
INSERT INTO "bookmarks" VALUES('deliveries checked up to',0.0);
CREATE TABLE dbos_migrations (version INTEGER NOT NULL PRIMARY KEY);
INSERT INTO "dbos_migrations" VALUES(142);
CREATE TABLE "durable_object_state" (
    "application_name" TEXT NOT NULL,
    "object_name" TEXT NOT NULL,
    "object_id" TEXT NOT NULL,
    "key" TEXT NOT NULL,
    "value" TEXT NOT NULL,
    "serialization" TEXT,
    "updated_at" INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000),
    PRIMARY KEY ("application_name", "object_name", "object_id", "key")
);
CREATE TABLE "external_objects" (
    "object_key" TEXT NOT NULL,
    "store_id" TEXT NOT NULL,
    "workflow_uuid" TEXT NOT NULL,
    "created_at" INTEGER NOT NULL,
    PRIMARY KEY ("store_id", "object_key")
);
CREATE TABLE findings (
	subject TEXT NOT NULL, 
	"key" TEXT NOT NULL, 
	rule TEXT NOT NULL, 
	severity TEXT NOT NULL, 
	path TEXT NOT NULL, 
	line BIGINT NOT NULL, 
	gist TEXT NOT NULL, 
	url TEXT NOT NULL, 
	state TEXT NOT NULL, 
	opened_at DOUBLE NOT NULL, 
	closed_at DOUBLE, 
	PRIMARY KEY (subject, "key")
);
INSERT INTO "findings" VALUES('2000#1','2e9146647464','skip-as-pass','medium','tests/test_copy_1.py',1,'`test_copy_of_1` passes without running','http://127.0.0.1/acme/gpu/pull/1#discussion_r3000000010','open',1798196133.0,NULL);
CREATE TABLE inbox (
	id INTEGER NOT NULL, 
	delivery TEXT NOT NULL, 
	subject TEXT NOT NULL, 
	installation_id BIGINT NOT NULL, 
	repository_id BIGINT NOT NULL, 
	repository TEXT NOT NULL, 
	number BIGINT, 
	cause JSON NOT NULL, 
	progress TEXT NOT NULL, 
	failures INTEGER NOT NULL, 
	faults INTEGER NOT NULL, 
	job_id TEXT, 
	received_at DOUBLE NOT NULL, 
	due_at DOUBLE NOT NULL, 
	PRIMARY KEY (id), 
	CONSTRAINT inbox_once UNIQUE (delivery, subject)
);
INSERT INTO "inbox" VALUES(1,'055d2023-cd4f-4d3a-8d89-8863b6e087b3','2000#1',1000,2000,'acme/gpu',1,'{"kind": "review", "rerun": false}','done',0,0,'7287bfb8-7ae5-418d-8a46-83b4e25bfff9',1.79819613211999392507e+09,1.79819613211999392507e+09);
INSERT INTO "inbox" VALUES(2,'78accb30-167e-4723-bc0b-3b650e2fdc67','2000#2',1000,2000,'acme/gpu',2,'{"kind": "review", "rerun": false}','waiting',0,0,'19fe3a3f-7295-4944-b96c-5c8828d8a884',1.79819613706400251388e+09,1.79819613706400251388e+09);
INSERT INTO "inbox" VALUES(3,'71c04825-34de-4b35-8c1e-22702866ad4c','2000#3',1000,2000,'acme/gpu',3,'{"kind": "review", "rerun": false}','waiting',0,0,NULL,1.79819614140201950074e+09,1.79819614140201950074e+09);
INSERT INTO "inbox" VALUES(4,'28ceace7-1aa3-4d2a-b70a-13172d5528d8','2000#4',1000,2000,'acme/gpu',4,'{"kind": "review", "rerun": false}','waiting',0,0,NULL,1.79819614549598240848e+09,1.79819614549598240848e+09);
CREATE TABLE installations (
	id BIGINT NOT NULL, 
	served_at DOUBLE NOT NULL, 
	held_until DOUBLE NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "installations" VALUES(1000,1.79819614145999550824e+09,0.0);
CREATE TABLE jobs (
	id TEXT NOT NULL, 
	subject TEXT NOT NULL, 
	busy_with TEXT, 
	installation_id BIGINT NOT NULL, 
	repository TEXT NOT NULL, 
	number BIGINT, 
	status TEXT NOT NULL, 
	attempt INTEGER NOT NULL, 
	owner TEXT, 
	error TEXT, 
	created_at DOUBLE NOT NULL, 
	started_at DOUBLE, 
	wrote_at DOUBLE, 
	finished_at DOUBLE, 
	PRIMARY KEY (id), 
	CONSTRAINT jobs_one_at_a_time UNIQUE (busy_with)
);
INSERT INTO "jobs" VALUES('7287bfb8-7ae5-418d-8a46-83b4e25bfff9','2000#1',NULL,1000,'acme/gpu',1,'done',1,NULL,NULL,1.79819613220400071141e+09,1.79819613294501447677e+09,1.79819613599999690058e+09,1.79819613642799711224e+09);
INSERT INTO "jobs" VALUES('19fe3a3f-7295-4944-b96c-5c8828d8a884','2000#2','2000#2',1000,'acme/gpu',2,'running',1,'e86f5982-efa5-458f-bad9-4b99f3b870d6',NULL,1.79819613710001111029e+09,1.79819613763201379772e+09,NULL,NULL);
INSERT INTO "jobs" VALUES('292926d3-7bb8-4e8b-8f27-eb71a3df88fa','2000#3','2000#3',1000,'acme/gpu',3,'queued',1,NULL,NULL,1.79819614145999550824e+09,NULL,NULL,NULL);
CREATE TABLE notifications (
    message_uuid TEXT NOT NULL DEFAULT (hex(randomblob(16))) PRIMARY KEY,
    destination_uuid TEXT NOT NULL,
    topic TEXT,
    message TEXT NOT NULL,
    created_at_epoch_ms INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000), "serialization" TEXT DEFAULT NULL, "consumed" BOOLEAN NOT NULL DEFAULT FALSE, consumed_by_function_id INTEGER,
    FOREIGN KEY (destination_uuid) REFERENCES workflow_status(workflow_uuid) 
        ON UPDATE CASCADE ON DELETE CASCADE
);
CREATE TABLE "operation_outputs" (
    workflow_uuid TEXT NOT NULL,
    function_id INTEGER NOT NULL,
    function_name TEXT NOT NULL DEFAULT '',
    output TEXT,
    error TEXT,
    child_workflow_id TEXT,
    started_at_epoch_ms INTEGER,
    completed_at_epoch_ms INTEGER,
    serialization TEXT,
    application_name TEXT DEFAULT NULL,
    retention_timestamp INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000),
    PRIMARY KEY (workflow_uuid, function_id)
);
CREATE TABLE pull_requests (
	subject TEXT NOT NULL, 
	installation_id BIGINT NOT NULL, 
	repository_id BIGINT NOT NULL, 
	repository TEXT NOT NULL, 
	number BIGINT NOT NULL, 
	title TEXT NOT NULL, 
	url TEXT NOT NULL, 
	head TEXT NOT NULL, 
	is_open BOOLEAN NOT NULL, 
	complete BOOLEAN NOT NULL, 
	seen_at DOUBLE NOT NULL, 
	PRIMARY KEY (subject)
);
INSERT INTO "pull_requests" VALUES('2000#1',1000,2000,'acme/gpu',1,'Change','http://127.0.0.1/acme/gpu/pull/1','a903a1fa775feb60741d9072ce1cda0aaf942f3c',1,1,1.79819613619098377229e+09);
CREATE TABLE queues (
    queue_id TEXT PRIMARY KEY DEFAULT (hex(randomblob(16))),
    name TEXT NOT NULL UNIQUE,
    concurrency INTEGER,
    worker_concurrency INTEGER,
    rate_limit_max INTEGER,
    rate_limit_period_sec REAL,
    priority_enabled BOOLEAN NOT NULL DEFAULT FALSE,
    partition_queue BOOLEAN NOT NULL DEFAULT FALSE,
    polling_interval_sec REAL NOT NULL DEFAULT 1.0,
    created_at INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000),
    updated_at INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000)
, "application_name" TEXT DEFAULT NULL, "partition_concurrency" INTEGER DEFAULT NULL, "partition_worker_concurrency" INTEGER DEFAULT NULL, "partition_rate_limit_max" INTEGER DEFAULT NULL, "partition_rate_limit_period_sec" REAL DEFAULT NULL);
INSERT INTO "queues" VALUES('073D5B1772738F28EA5EC3333268CC68','pull-requests',NULL,1,NULL,NULL,1,1,0.5,1798196130000,1798196130397,'skipjack',1,NULL,NULL,NULL);
CREATE TABLE replicas (
	id TEXT NOT NULL, 
	slots INTEGER NOT NULL, 
	alive_until DOUBLE NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "replicas" VALUES('host-1373ae0d8d3c',1,1.79819617663301110268e+09);
INSERT INTO "replicas" VALUES('other',2,1.79819619677660322192e+09);
CREATE TABLE streams (
    workflow_uuid TEXT NOT NULL,
    key TEXT NOT NULL,
    value TEXT NOT NULL,
    "offset" INTEGER NOT NULL, function_id INTEGER NOT NULL DEFAULT 0, "serialization" TEXT DEFAULT NULL,
    PRIMARY KEY (workflow_uuid, key, "offset"),
    FOREIGN KEY (workflow_uuid) REFERENCES workflow_status(workflow_uuid) 
        ON UPDATE CASCADE ON DELETE CASCADE
);
CREATE TABLE workflow_events (
    workflow_uuid TEXT NOT NULL,
    key TEXT NOT NULL,
    value TEXT NOT NULL, "serialization" TEXT DEFAULT NULL,
    PRIMARY KEY (workflow_uuid, key),
    FOREIGN KEY (workflow_uuid) REFERENCES workflow_status(workflow_uuid) 
        ON UPDATE CASCADE ON DELETE CASCADE
);
CREATE TABLE workflow_events_history (
    workflow_uuid TEXT NOT NULL,
    function_id INTEGER NOT NULL,
    key TEXT NOT NULL,
    value TEXT NOT NULL, "serialization" TEXT DEFAULT NULL,
    PRIMARY KEY (workflow_uuid, function_id, key),
    FOREIGN KEY (workflow_uuid) REFERENCES workflow_status(workflow_uuid)
        ON UPDATE CASCADE ON DELETE CASCADE
);
CREATE TABLE workflow_input (
    workflow_uuid TEXT NOT NULL PRIMARY KEY,
    inputs TEXT,
    retention_timestamp INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000)
);
INSERT INTO "workflow_input" VALUES('7287bfb8-7ae5-418d-8a46-83b4e25bfff9','{"namedArgs":{},"positionalArgs":["7287bfb8-7ae5-418d-8a46-83b4e25bfff9"]}',1798196132000);
INSERT INTO "workflow_input" VALUES('19fe3a3f-7295-4944-b96c-5c8828d8a884','{"namedArgs":{},"positionalArgs":["19fe3a3f-7295-4944-b96c-5c8828d8a884"]}',1798196137000);
INSERT INTO "workflow_input" VALUES('292926d3-7bb8-4e8b-8f27-eb71a3df88fa','{"namedArgs":{},"positionalArgs":["292926d3-7bb8-4e8b-8f27-eb71a3df88fa"]}',1798196141000);
CREATE TABLE workflow_output (
    workflow_uuid TEXT NOT NULL PRIMARY KEY,
    output TEXT,
    error TEXT,
    retention_timestamp INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000)
);
INSERT INTO "workflow_output" VALUES('7287bfb8-7ae5-418d-8a46-83b4e25bfff9','null',NULL,1798196136000);
CREATE TABLE workflow_schedules (
    schedule_id TEXT PRIMARY KEY,
    schedule_name TEXT NOT NULL UNIQUE,
    workflow_name TEXT NOT NULL,
    workflow_class_name TEXT,
    schedule TEXT NOT NULL,
    status TEXT NOT NULL DEFAULT 'ACTIVE',
    context TEXT NOT NULL
, "last_fired_at" TEXT DEFAULT NULL, "automatic_backfill" BOOLEAN NOT NULL DEFAULT FALSE, "cron_timezone" TEXT DEFAULT NULL, "queue_name" TEXT DEFAULT NULL, "application_name" TEXT DEFAULT NULL, "object_name" TEXT DEFAULT NULL, "object_id" TEXT DEFAULT NULL, "queue_partition_key" TEXT DEFAULT NULL);
CREATE TABLE workflow_status (
    workflow_uuid TEXT PRIMARY KEY,
    status TEXT,
    name TEXT,
    authenticated_user TEXT,
    assumed_role TEXT,
    authenticated_roles TEXT,
    request TEXT,
    output TEXT,
    error TEXT,
    executor_id TEXT,
    created_at INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000),
    updated_at INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000),
    application_version TEXT,
    application_id TEXT,
    class_name TEXT DEFAULT NULL,
    config_name TEXT DEFAULT NULL,
    recovery_attempts INTEGER DEFAULT 0,
    queue_name TEXT,
    workflow_timeout_ms INTEGER,
    workflow_deadline_epoch_ms INTEGER,
    inputs TEXT,
    started_at_epoch_ms INTEGER,
    deduplication_id TEXT,
    priority INTEGER NOT NULL DEFAULT 0
, queue_partition_key TEXT, forked_from TEXT, "owner_xid" TEXT DEFAULT NULL, "parent_workflow_id" TEXT DEFAULT NULL, "serialization" TEXT DEFAULT NULL, "delay_until_epoch_ms" BIGINT DEFAULT NULL, "was_forked_from" BOOLEAN NOT NULL DEFAULT FALSE, "rate_limited" BOOLEAN NOT NULL DEFAULT FALSE, "completed_at" BIGINT, "attributes" TEXT, "schedule_name" TEXT, "debounce_deadline_epoch_ms" BIGINT DEFAULT NULL, "is_debounced" BOOLEAN NOT NULL DEFAULT FALSE, "application_name" TEXT DEFAULT NULL, "creator_xid" TEXT DEFAULT NULL, "suspend_key" TEXT DEFAULT NULL, "archive_pending" BOOLEAN DEFAULT NULL, "result_waiter_ids" TEXT DEFAULT NULL, "object_name" TEXT DEFAULT NULL, "object_id" TEXT DEFAULT NULL);
INSERT INTO "workflow_status" VALUES('7287bfb8-7ae5-418d-8a46-83b4e25bfff9','SUCCESS','run_job',NULL,NULL,NULL,NULL,NULL,NULL,'host-1373ae0d8d3c',1798196132000,1798196136000,'jobs-1','',NULL,NULL,1,'pull-requests',NULL,NULL,NULL,1798196132000,NULL,0,'2000#1',NULL,NULL,NULL,'portable_json',NULL,0,0,1798196136000,'null',NULL,NULL,0,'skipjack','ed99a63a-fec1-48ef-9875-3bbdaa7c04ab',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('19fe3a3f-7295-4944-b96c-5c8828d8a884','PENDING','run_job',NULL,NULL,NULL,NULL,NULL,NULL,'host-1373ae0d8d3c',1798196137000,1798196137000,'jobs-1','',NULL,NULL,1,'pull-requests',NULL,NULL,NULL,1798196137000,NULL,0,'2000#2',NULL,'57a23e22-c32b-4ec0-b5e1-46d482faadd2',NULL,'portable_json',NULL,0,0,NULL,'null',NULL,NULL,0,'skipjack','36f5a030-b254-440c-9d9d-85ee76343bbe',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('292926d3-7bb8-4e8b-8f27-eb71a3df88fa','ENQUEUED','run_job',NULL,NULL,NULL,NULL,NULL,NULL,'host-1373ae0d8d3c',1798196141000,1798196141000,'jobs-1','',NULL,NULL,0,'pull-requests',NULL,NULL,NULL,NULL,NULL,0,'2000#3',NULL,NULL,NULL,'portable_json',NULL,0,0,NULL,'null',NULL,NULL,0,'skipjack','6f42f73a-6074-4503-aebd-c4db30beb5b2',NULL,NULL,NULL,NULL,NULL);
CREATE INDEX inbox_by_progress ON inbox (progress, subject);
CREATE INDEX jobs_by_age ON jobs (created_at);
CREATE INDEX workflow_status_created_at_index ON workflow_status (created_at);
CREATE INDEX idx_workflow_topic ON notifications (destination_uuid, topic);
CREATE INDEX "idx_workflow_status_delayed" ON "workflow_status" ("delay_until_epoch_ms") WHERE status = 'DELAYED';
CREATE INDEX "idx_workflow_status_forked_from" ON "workflow_status" ("forked_from") WHERE "forked_from" IS NOT NULL;
CREATE INDEX "idx_workflow_status_parent_workflow_id" ON "workflow_status" ("parent_workflow_id") WHERE "parent_workflow_id" IS NOT NULL;
CREATE UNIQUE INDEX "uq_workflow_status_dedup_id" ON "workflow_status" ("queue_name", "deduplication_id") WHERE "deduplication_id" IS NOT NULL;
CREATE INDEX "idx_workflow_status_pending" ON "workflow_status" ("created_at") WHERE "status" = 'PENDING';
CREATE INDEX "idx_workflow_status_failed" ON "workflow_status" ("status", "created_at") WHERE "status" IN ('ERROR', 'CANCELLED', 'MAX_RECOVERY_ATTEMPTS_EXCEEDED');
CREATE INDEX "idx_workflow_status_rate_limited" ON "workflow_status" ("queue_name", "started_at_epoch_ms") WHERE "rate_limited" = TRUE;
CREATE INDEX "idx_workflow_status_completed_at" ON "workflow_status" ("completed_at") WHERE "completed_at" IS NOT NULL;
CREATE INDEX "idx_workflow_status_started_at" ON "workflow_status" ("started_at_epoch_ms") WHERE "started_at_epoch_ms" IS NOT NULL;
CREATE INDEX "idx_workflow_status_schedule_name" ON "workflow_status" ("schedule_name") WHERE "schedule_name" IS NOT NULL;
CREATE UNIQUE INDEX "uq_application_versions_owner_version"
    ON application_versions ("application_name", "version_name")
    WHERE "application_name" IS NOT NULL;
CREATE UNIQUE INDEX "uq_application_versions_unclaimed_version"
    ON application_versions ("version_name")
    WHERE "application_name" IS NULL;
CREATE INDEX idx_workflow_input_retention
    ON workflow_input (retention_timestamp);
CREATE INDEX idx_workflow_output_retention
    ON workflow_output (retention_timestamp);
CREATE INDEX idx_operation_outputs_retention
    ON operation_outputs (retention_timestamp);
CREATE INDEX "idx_workflow_status_in_flight_v2" ON "workflow_status" ("queue_name", "status", "priority", "created_at", "application_name") WHERE "status" IN ('ENQUEUED', 'PENDING');
CREATE INDEX "idx_workflow_status_partition_dequeue_v3" ON "workflow_status" ("queue_name", "status", "queue_partition_key", "priority", "created_at", "workflow_uuid", "application_name") WHERE "status" IN ('ENQUEUED', 'PENDING') AND "queue_partition_key" IS NOT NULL;
CREATE INDEX "idx_operation_outputs_completed_at_function_name_v2" ON "operation_outputs" ("completed_at_epoch_ms", "function_name", "application_name");
CREATE INDEX "idx_application_versions_timestamp" ON "application_versions" ("version_timestamp" DESC);
CREATE INDEX "idx_application_versions_owner_timestamp" ON "application_versions" ("application_name", "version_timestamp" DESC);
CREATE INDEX "idx_workflow_status_suspended" ON "workflow_status" ("delay_until_epoch_ms") WHERE "status" = 'SUSPENDED';
CREATE INDEX "idx_workflow_status_deadline_v2" ON "workflow_status" ("workflow_deadline_epoch_ms") WHERE "status" IN ('ENQUEUED', 'PENDING', 'DELAYED', 'SUSPENDED') AND "workflow_deadline_epoch_ms" IS NOT NULL;
CREATE INDEX "idx_external_objects_store_created_at" ON "external_objects" ("store_id", "created_at");
CREATE INDEX "idx_workflow_status_archive_pending" ON "workflow_status" ("application_name", "completed_at", "workflow_uuid") WHERE "archive_pending" IS TRUE;
CREATE INDEX "idx_workflow_status_object" ON "workflow_status" ("object_name", "created_at", "application_name") WHERE "object_name" IS NOT NULL;
CREATE INDEX "idx_workflow_status_object_id" ON "workflow_status" ("object_id", "created_at", "application_name") WHERE "object_id" IS NOT NULL;
COMMIT;
