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
INSERT INTO "application_versions" VALUES('d0b8856c-0326-4894-9d8c-bab000d94a14','jobs-1',1798194859000,1798194859000,'skipjack');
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
INSERT INTO "findings" VALUES('2000#1','2e9146647464','skip-as-pass','medium','tests/test_copy_1.py',1,'`test_copy_of_1` passes without running','http://127.0.0.1/acme/gpu/pull/1#discussion_r3000000010','open',1798194860.0,NULL);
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
	job_id TEXT, 
	received_at DOUBLE NOT NULL, 
	due_at DOUBLE NOT NULL, 
	PRIMARY KEY (id), 
	CONSTRAINT inbox_once UNIQUE (delivery, subject)
);
INSERT INTO "inbox" VALUES(1,'9819ebe1-5901-4b42-915d-a9a1da253e32','2000#1',1000,2000,'acme/gpu',1,'{"kind": "review", "rerun": false}','done',0,'056ae258-5e64-4745-88b3-e1ffdf1cd1a2',1.79819485991699695584e+09,1.79819485991699695584e+09);
INSERT INTO "inbox" VALUES(2,'b61e3730-1b7d-4b6b-9e87-654150ff718f','2000#2',1000,2000,'acme/gpu',2,'{"kind": "review", "rerun": false}','waiting',0,'6712c8bf-435f-4282-bfc0-fec1ebfa085a',1.79819486209799504284e+09,1.79819486209799504284e+09);
INSERT INTO "inbox" VALUES(3,'30d94c99-480c-45fb-837d-b18382e03c60','2000#3',1000,2000,'acme/gpu',3,'{"kind": "review", "rerun": false}','waiting',0,NULL,1.79819486371601080891e+09,1.79819486371601080891e+09);
INSERT INTO "inbox" VALUES(4,'e074e081-5dd0-4e74-935f-003a2614e5bd','2000#4',1000,2000,'acme/gpu',4,'{"kind": "review", "rerun": false}','waiting',0,NULL,1.79819486527001571652e+09,1.79819486527001571652e+09);
CREATE TABLE installations (
	id BIGINT NOT NULL, 
	served_at DOUBLE NOT NULL, 
	held_until DOUBLE NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "installations" VALUES(1000,1.79819486375700831413e+09,0.0);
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
INSERT INTO "jobs" VALUES('056ae258-5e64-4745-88b3-e1ffdf1cd1a2','2000#1',NULL,1000,'acme/gpu',1,'done',1,NULL,NULL,1.79819485996101188652e+09,1.79819486053300642966e+09,1.79819486175999641418e+09,1.79819486182300138478e+09);
INSERT INTO "jobs" VALUES('6712c8bf-435f-4282-bfc0-fec1ebfa085a','2000#2','2000#2',1000,'acme/gpu',2,'running',1,'eede92d6-5b3f-4549-8170-61483a41ba3e',NULL,1.79819486211899662014e+09,1.79819486222899413106e+09,NULL,NULL);
INSERT INTO "jobs" VALUES('60800718-f5d2-4d4d-95b2-730f7c7492c9','2000#3','2000#3',1000,'acme/gpu',3,'queued',1,NULL,NULL,1.79819486375700831413e+09,NULL,NULL,NULL);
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
INSERT INTO "pull_requests" VALUES('2000#1',1000,2000,'acme/gpu',1,'Change','http://127.0.0.1/acme/gpu/pull/1','7ab8748cca9c4bbec7542bb14987516a95771312',1,1,1.79819486179001045231e+09);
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
INSERT INTO "queues" VALUES('2AEDCDFEBC80551DCCF6A42CA3D308C0','pull-requests',NULL,1,NULL,NULL,1,1,0.5,1798194859000,1798194859385,'skipjack',1,NULL,NULL,NULL);
CREATE TABLE replicas (
	id TEXT NOT NULL, 
	slots INTEGER NOT NULL, 
	alive_until DOUBLE NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "replicas" VALUES('host-89947640c384',1,1.79819489466000080116e+09);
INSERT INTO "replicas" VALUES('other',2,1.79819492196467089649e+09);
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
INSERT INTO "workflow_input" VALUES('056ae258-5e64-4745-88b3-e1ffdf1cd1a2','{"namedArgs":{},"positionalArgs":["056ae258-5e64-4745-88b3-e1ffdf1cd1a2"]}',1798194860000);
INSERT INTO "workflow_input" VALUES('6712c8bf-435f-4282-bfc0-fec1ebfa085a','{"namedArgs":{},"positionalArgs":["6712c8bf-435f-4282-bfc0-fec1ebfa085a"]}',1798194862000);
INSERT INTO "workflow_input" VALUES('60800718-f5d2-4d4d-95b2-730f7c7492c9','{"namedArgs":{},"positionalArgs":["60800718-f5d2-4d4d-95b2-730f7c7492c9"]}',1798194863000);
CREATE TABLE workflow_output (
    workflow_uuid TEXT NOT NULL PRIMARY KEY,
    output TEXT,
    error TEXT,
    retention_timestamp INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000)
);
INSERT INTO "workflow_output" VALUES('056ae258-5e64-4745-88b3-e1ffdf1cd1a2','null',NULL,1798194861000);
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
INSERT INTO "workflow_status" VALUES('056ae258-5e64-4745-88b3-e1ffdf1cd1a2','SUCCESS','run_job',NULL,NULL,NULL,NULL,NULL,NULL,'host-89947640c384',1798194859000,1798194861000,'jobs-1','',NULL,NULL,1,'pull-requests',NULL,NULL,NULL,1798194860000,NULL,0,'2000#1',NULL,NULL,NULL,'portable_json',NULL,0,0,1798194861000,'null',NULL,NULL,0,'skipjack','0dd6634a-303c-4639-85e8-9294d6e0681e',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('6712c8bf-435f-4282-bfc0-fec1ebfa085a','PENDING','run_job',NULL,NULL,NULL,NULL,NULL,NULL,'host-89947640c384',1798194862000,1798194862000,'jobs-1','',NULL,NULL,1,'pull-requests',NULL,NULL,NULL,1798194862000,NULL,0,'2000#2',NULL,'a18b4cff-353a-4b27-8cab-c4f6a5ebe0ab',NULL,'portable_json',NULL,0,0,NULL,'null',NULL,NULL,0,'skipjack','9afa1738-8915-4f6a-9239-8d5c6c1edc36',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('60800718-f5d2-4d4d-95b2-730f7c7492c9','ENQUEUED','run_job',NULL,NULL,NULL,NULL,NULL,NULL,'host-89947640c384',1798194863000,1798194863000,'jobs-1','',NULL,NULL,0,'pull-requests',NULL,NULL,NULL,NULL,NULL,0,'2000#3',NULL,NULL,NULL,'portable_json',NULL,0,0,NULL,'null',NULL,NULL,0,'skipjack','037efa36-87fb-49f2-b5e8-675b209e051c',NULL,NULL,NULL,NULL,NULL);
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
