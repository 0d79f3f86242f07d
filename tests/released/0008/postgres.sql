SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;

SET default_tablespace = '';

SET default_table_access_method = heap;

CREATE TABLE public.alembic_version (
    version_num character varying(32) NOT NULL
);

CREATE TABLE public.blocks (
    rule text NOT NULL,
    is_hosted boolean NOT NULL,
    reason text NOT NULL,
    actor text NOT NULL,
    created_at double precision NOT NULL
);

CREATE TABLE public.cached_files (
    index_name text NOT NULL,
    project text NOT NULL,
    filename text NOT NULL,
    key text NOT NULL,
    sha256 text NOT NULL,
    size bigint NOT NULL,
    used_at double precision NOT NULL,
    pinned boolean NOT NULL
);

CREATE TABLE public.changes (
    id bigint NOT NULL,
    scope text NOT NULL,
    project text NOT NULL
);

CREATE TABLE public.counters (
    hour bigint NOT NULL,
    series text NOT NULL,
    value double precision NOT NULL
);

CREATE TABLE public.download_records (
    project text NOT NULL,
    version text NOT NULL,
    filename text NOT NULL,
    layer text NOT NULL,
    through text NOT NULL,
    name text NOT NULL,
    via text NOT NULL,
    address text NOT NULL,
    first_at double precision NOT NULL,
    last_at double precision NOT NULL,
    downloads bigint NOT NULL
);

CREATE TABLE public.downloaded_files (
    project text NOT NULL,
    version text NOT NULL,
    filename text NOT NULL,
    layer text NOT NULL,
    through text NOT NULL,
    last_at double precision NOT NULL,
    rechecked_at double precision NOT NULL
);

CREATE TABLE public.downloads (
    day text NOT NULL,
    index_name text NOT NULL,
    project text NOT NULL,
    filename text NOT NULL,
    agent text NOT NULL,
    downloads bigint NOT NULL
);

CREATE TABLE public.events (
    id bigint NOT NULL,
    kind text NOT NULL,
    at double precision,
    actor text,
    via text,
    index_name text,
    through text,
    project text,
    version text,
    subject text,
    reason text,
    details text NOT NULL
);

CREATE TABLE public.exposures (
    id bigint NOT NULL,
    project text NOT NULL,
    version text NOT NULL,
    layer text NOT NULL,
    cause_key text NOT NULL,
    cause text NOT NULL,
    who_count bigint NOT NULL,
    at double precision NOT NULL,
    is_dismissed boolean NOT NULL
);

CREATE TABLE public.file_facts (
    project text NOT NULL,
    kind text NOT NULL,
    index_name text NOT NULL,
    filename text NOT NULL,
    stamp text NOT NULL,
    value text NOT NULL
);

CREATE TABLE public.followed_pages (
    index_name text NOT NULL,
    project text NOT NULL,
    etag text,
    key text,
    under_index bytea,
    at_root bytea,
    stamp text,
    version text,
    due_at double precision,
    is_public boolean
);

CREATE TABLE public.hosted_files (
    project text NOT NULL,
    index_name text NOT NULL,
    filename text NOT NULL,
    version text NOT NULL,
    identity text NOT NULL,
    sha256 text NOT NULL,
    size bigint NOT NULL,
    upload_time text,
    requires_python text,
    metadata_sha256 text,
    yanked text,
    deleted_at double precision,
    purged boolean NOT NULL
);

CREATE TABLE public.hosted_metadata (
    sha256 text NOT NULL,
    body bytea NOT NULL
);

CREATE TABLE public.hosted_projects (
    index_name text NOT NULL,
    project text NOT NULL,
    summary text NOT NULL,
    summary_version text
);

CREATE TABLE public.journal (
    serial bigint NOT NULL,
    index_name text NOT NULL,
    project text NOT NULL,
    version text,
    action text NOT NULL,
    at bigint,
    actor text,
    via text
);

CREATE TABLE public.misses (
    index_name text NOT NULL,
    project text NOT NULL,
    version text NOT NULL,
    at double precision NOT NULL
);

CREATE TABLE public.overrides (
    project text NOT NULL,
    index_name text NOT NULL,
    filename text NOT NULL,
    hidden boolean NOT NULL,
    yanked text
);

CREATE TABLE public.page_bodies (
    index_name text NOT NULL,
    project text NOT NULL,
    body bytea NOT NULL
);

CREATE TABLE public.page_heads (
    index_name text NOT NULL,
    project text NOT NULL,
    source text NOT NULL,
    digest text NOT NULL,
    serial bigint,
    checked_at double precision NOT NULL,
    mirror text,
    etag text,
    last_modified text,
    missing_since double precision,
    gone boolean NOT NULL,
    summary text,
    summary_version text
);

CREATE TABLE public.people (
    id text NOT NULL,
    name text NOT NULL,
    provider text NOT NULL,
    subject text NOT NULL,
    groups text NOT NULL,
    signed_in_at double precision NOT NULL,
    checked_at double precision NOT NULL,
    is_gone boolean NOT NULL,
    is_disabled boolean NOT NULL,
    refresh_token text
);

CREATE TABLE public.provenance (
    project text NOT NULL,
    filename text NOT NULL,
    origin text NOT NULL,
    body bytea NOT NULL
);

CREATE TABLE public.removals (
    index_name text NOT NULL,
    project text NOT NULL,
    filename text NOT NULL,
    at double precision NOT NULL
);

CREATE TABLE public.serial_floors (
    source text NOT NULL,
    project text NOT NULL,
    serial bigint NOT NULL
);

CREATE TABLE public.sessions (
    key text NOT NULL,
    holder text NOT NULL,
    is_person boolean NOT NULL,
    expires_at double precision NOT NULL
);

CREATE TABLE public.settings_revisions (
    id bigint NOT NULL,
    at double precision NOT NULL,
    actor text NOT NULL,
    via text,
    summary text NOT NULL,
    document text NOT NULL
);

CREATE TABLE public.state (
    key text NOT NULL,
    value text NOT NULL
);

CREATE TABLE public.tokens (
    id text NOT NULL,
    name text NOT NULL,
    owner text NOT NULL,
    digest text NOT NULL,
    grants text NOT NULL,
    roles text NOT NULL,
    created_at double precision NOT NULL,
    expires_at double precision,
    used_at double precision,
    parent text,
    claims text,
    is_literal boolean NOT NULL
);

CREATE TABLE public.waivers (
    index_name text NOT NULL,
    rule text NOT NULL,
    reason text NOT NULL,
    actor text NOT NULL,
    created_at double precision NOT NULL,
    expires_at double precision NOT NULL
);

INSERT INTO public.alembic_version VALUES ('0008');

INSERT INTO public.cached_files VALUES ('pypi', 'public', 'public-1.0-py3-none-any.whl.metadata', 'f96463abf19de47a', 'b136a62f8a8f7eae334aa2be4e4016dff44eca477cdc17961d6193552e37cafc', 49, 1799078824.864953, false);
INSERT INTO public.cached_files VALUES ('pypi', 'public', 'public-1.0-py3-none-any.whl', 'f96463abf19de47a', 'f96463abf19de47abae342e2952506d1ad934621cdcd6c656cecf235a39ab541', 887, 1799078824.9183161, true);

INSERT INTO public.changes VALUES (1, '+tokens', '9b978627ea0a');
INSERT INTO public.changes VALUES (2, '+tokens', '373740719c08');
INSERT INTO public.changes VALUES (3, '+tokens', 'da71099095a3');
INSERT INTO public.changes VALUES (4, '+local', 'private');
INSERT INTO public.changes VALUES (5, '+local', 'private');
INSERT INTO public.changes VALUES (6, '+local', 'private');
INSERT INTO public.changes VALUES (7, 'pypi', 'public');
INSERT INTO public.changes VALUES (8, 'pypi+files', 'public');
INSERT INTO public.changes VALUES (9, 'pypi+files', 'public');
INSERT INTO public.changes VALUES (10, 'pypi+files', 'public');
INSERT INTO public.changes VALUES (11, '+local', 'private');
INSERT INTO public.changes VALUES (12, '+local', 'private');
INSERT INTO public.changes VALUES (13, '+tokens', '9b978627ea0a');
INSERT INTO public.changes VALUES (14, 'pypi', 'public');

INSERT INTO public.counters VALUES (1799078400, 'requests uploads 200', 3);
INSERT INTO public.counters VALUES (1799078400, 'request_seconds uploads', 0.13633143300103256);
INSERT INTO public.counters VALUES (1799078400, 'slow_requests uploads 0.1', 1);
INSERT INTO public.counters VALUES (1799078400, 'sent_bytes uploads', 21);
INSERT INTO public.counters VALUES (1799078400, 'slow_requests uploads 0.05', 2);

INSERT INTO public.events VALUES (1, 'token_create', 1799078820.3243072, 'command line', NULL, NULL, NULL, NULL, NULL, 'making', NULL, '{"id":"9b978627ea0a","rights":"admin:*:*"}');
INSERT INTO public.events VALUES (2, 'token_create', 1799078820.976985, 'command line', NULL, NULL, NULL, NULL, NULL, 'uploader', NULL, '{"id":"373740719c08","rights":"write:local:private"}');
INSERT INTO public.events VALUES (3, 'token_create', 1799078822.7388775, 'first start', NULL, NULL, NULL, NULL, NULL, 'first-admin', NULL, '{"id":"da71099095a3","rights":"admin:*:*"}');
INSERT INTO public.events VALUES (4, 'upload', 1799078822.815479, 'making', 'token 9b978627ea0a', 'local', NULL, 'private', '1.0', NULL, NULL, '{"files":["private-1.0-py3-none-any.whl"],"sha256":"6bb0f95d2027456b76d78f81d3fdeb20a64d250458a1c9cd115e377b707b8ff0"}');
INSERT INTO public.events VALUES (5, 'upload', 1799078822.8581176, 'making', 'token 9b978627ea0a', 'local', NULL, 'private', '2.0', NULL, NULL, '{"files":["private-2.0-py3-none-any.whl"],"sha256":"06b70f10c905d0b9acd79b1afc3151a35a025014b1167860670a402ef18e8984"}');
INSERT INTO public.events VALUES (6, 'upload', 1799078822.9003344, 'making', 'token 9b978627ea0a', 'local', NULL, 'private', '3.0', NULL, NULL, '{"files":["private-3.0-py3-none-any.whl"],"sha256":"0c55e319120e4725fa3d560d999c1f96326ca4c7710911a4dce932c8ef59e0be"}');
INSERT INTO public.events VALUES (7, 'yank', 1799078826.8213649, 'command line', NULL, 'local', NULL, 'private', '2.0', NULL, 'broken', '{"files":["private-2.0-py3-none-any.whl"]}');
INSERT INTO public.events VALUES (8, 'delete', 1799078828.7258687, 'command line', NULL, 'local', NULL, 'private', '3.0', NULL, NULL, '{"files":["private-3.0-py3-none-any.whl"]}');
INSERT INTO public.events VALUES (9, 'token_revoke', 1799078829.652432, 'command line', NULL, NULL, NULL, NULL, NULL, 'making', NULL, '{"id":"9b978627ea0a"}');

INSERT INTO public.hosted_files VALUES ('private', 'local', 'private-1.0-py3-none-any.whl', '1.0', '1 py3-none-any', '6bb0f95d2027456b76d78f81d3fdeb20a64d250458a1c9cd115e377b707b8ff0', 903, '2027-01-04T16:07:02.796237Z', NULL, 'e677874f224ce2c05f9719e4b8906964424de27aa2c232a9d062becaac795abc', NULL, NULL, false);
INSERT INTO public.hosted_files VALUES ('private', 'local', 'private-2.0-py3-none-any.whl', '2.0', '2 py3-none-any', '06b70f10c905d0b9acd79b1afc3151a35a025014b1167860670a402ef18e8984', 903, '2027-01-04T16:07:02.848668Z', NULL, 'd802b2fcaf0ab101b10d759f9b874cc435f3b9054a2643e4309ee34e511101b4', 'broken', NULL, false);
INSERT INTO public.hosted_files VALUES ('private', 'local', 'private-3.0-py3-none-any.whl', '3.0', '3 py3-none-any', '0c55e319120e4725fa3d560d999c1f96326ca4c7710911a4dce932c8ef59e0be', 903, '2027-01-04T16:07:02.894904Z', NULL, 'e919e7eec7a9592396e9e8cb44bdaf9b7d1d4dc12b62a04c06588f5da72df905', NULL, 1799078828.7214553, false);

INSERT INTO public.hosted_metadata VALUES ('e677874f224ce2c05f9719e4b8906964424de27aa2c232a9d062becaac795abc', '\x4d657461646174612d56657273696f6e3a20322e310a4e616d653a20707269766174650a56657273696f6e3a20312e300a0a');
INSERT INTO public.hosted_metadata VALUES ('d802b2fcaf0ab101b10d759f9b874cc435f3b9054a2643e4309ee34e511101b4', '\x4d657461646174612d56657273696f6e3a20322e310a4e616d653a20707269766174650a56657273696f6e3a20322e300a0a');
INSERT INTO public.hosted_metadata VALUES ('e919e7eec7a9592396e9e8cb44bdaf9b7d1d4dc12b62a04c06588f5da72df905', '\x4d657461646174612d56657273696f6e3a20322e310a4e616d653a20707269766174650a56657273696f6e3a20332e300a0a');

INSERT INTO public.hosted_projects VALUES ('local', 'private', '', NULL);

INSERT INTO public.journal VALUES (1, 'local', 'private', '1.0', 'add file private-1.0-py3-none-any.whl', 1799078822, 'making', 'token 9b978627ea0a');
INSERT INTO public.journal VALUES (2, 'local', 'private', '2.0', 'add file private-2.0-py3-none-any.whl', 1799078822, 'making', 'token 9b978627ea0a');
INSERT INTO public.journal VALUES (3, 'local', 'private', '3.0', 'add file private-3.0-py3-none-any.whl', 1799078822, 'making', 'token 9b978627ea0a');
INSERT INTO public.journal VALUES (4, 'local', 'private', '2.0', 'yank private-2.0-py3-none-any.whl', 1799078826, 'command line', NULL);
INSERT INTO public.journal VALUES (5, 'local', 'private', '3.0', 'remove file private-3.0-py3-none-any.whl', 1799078828, 'command line', NULL);

INSERT INTO public.page_bodies VALUES ('pypi', 'public', '\x785ea591cd6e15310c85f73c46d673eff8277192790e56a00ad98943af18a6579d5b5055f5dd112d50841042e085657b717c74be87b0e9470f4b38dfd97a6a610ae3b4fa1e96b75753f8e4b7fbe966dbc3b2ddadeb14f68b5eee7ed9deddbaee37db8fa3df9e740d4b7e7cf5f69be6018f7038dff361bbd9fca0dbfdf1f3f51aa670be3f9fc214ae2f97f332cf48f9084738e2429280e6b3b60ffadef7b9e96c7d762e315644ca09c847ae04e2e6ad1341f492bc7863b2e1ca856a1dc55b1ac5b220d1fc471f0f61bf564a129630aa4461b581b57bcc6aea1cc9a9264a201db5578e42d87aebd22449f336889372554b11c3e3544a9e0201c101f000f41a7881b8403ac2d79237617acae9e1e5a9218b0a8da2656457678eaa641e3d024a1f23466f1a736ebd61ae825db0724ae49c9b8e161ea7a1ebeecfc230c1f3f07c7bea572f28e8bf50c898bdcfc228ee85d8e2c068b941f43e180c45da28d91bf1e88480156ae7ead013c70c6809bfa3f8bd8f9f52e16ab976cf838a1a14e8b96b1da55a012b9ca4e5c8d63d654b9e4795e89ed5c051bd4741fe271454ada61e19a45469b52042a36e6868119b781fa919f50e5e92a5d83a1574362ea5004bfb2b145f00b97d0091');

INSERT INTO public.page_heads VALUES ('pypi', 'public', 'http://127.0.0.1:26502/simple/', 'bcd01529d72c391b26ba52a9cd1d8b64', 7, 1799078832.0217202, 'http://127.0.0.1:26502/simple/', '"88d53f6b84edc6ae7e8d3e0410887add03a12d7291db02f47a01af5533ab2256"', NULL, NULL, false, NULL, NULL);

INSERT INTO public.serial_floors VALUES ('http://127.0.0.1:26502/simple/', 'public', 7);

INSERT INTO public.state VALUES ('journal-identity', '"d02348040b0a0b0a"');
INSERT INTO public.state VALUES ('first-token-issued', 'true');
INSERT INTO public.state VALUES ('first-token-secret 870af6d2effcf1b5ddeef8b011ce0e1db3bfa2bdd32c62bdc7c3aadceb2856ca', 'true');
INSERT INTO public.state VALUES ('agents', '{"2027-01-04":[]}');
INSERT INTO public.state VALUES ('cache-bytes', '936');
INSERT INTO public.state VALUES ('pinned-for pypi/public/public-1.0-py3-none-any.whl', '["postgres/wanted.txt"]');
INSERT INTO public.state VALUES ('bundle-source', '{"id":"60a37a8be19f32da1101051f7ee407672c546980e2af19dd5ce004684f10ad03","sequence":1799078831969353}');
INSERT INTO public.state VALUES ('exported local/private', '[{"kind":"hosted","index":"local","project":"private","filename":"private-1.0-py3-none-any.whl","sha256":"6bb0f95d2027456b76d78f81d3fdeb20a64d250458a1c9cd115e377b707b8ff0","size":903,"upload_time":"2027-01-04T16:07:02.796237Z","metadata_sha256":"e677874f224ce2c05f9719e4b8906964424de27aa2c232a9d062becaac795abc"},{"kind":"hosted","index":"local","project":"private","filename":"private-2.0-py3-none-any.whl","sha256":"06b70f10c905d0b9acd79b1afc3151a35a025014b1167860670a402ef18e8984","size":903,"upload_time":"2027-01-04T16:07:02.848668Z","metadata_sha256":"d802b2fcaf0ab101b10d759f9b874cc435f3b9054a2643e4309ee34e511101b4","yanked":"broken"}]');
INSERT INTO public.state VALUES ('exported pypi/public', '[{"kind":"cached","index":"pypi","project":"public","filename":"public-1.0-py3-none-any.whl.metadata","key":"f96463abf19de47a","sha256":"b136a62f8a8f7eae334aa2be4e4016dff44eca477cdc17961d6193552e37cafc","size":49},{"kind":"cached","index":"pypi","project":"public","filename":"public-1.0-py3-none-any.whl","key":"f96463abf19de47a","sha256":"f96463abf19de47abae342e2952506d1ad934621cdcd6c656cecf235a39ab541","size":887}]');

INSERT INTO public.tokens VALUES ('373740719c08', 'uploader', '', '12892ef2b57a1bdfca2ece472b45a3337afd7bb68590e6baaa984ee5674b30c4', 'write:local:private', '', 1799078820.9591897, NULL, NULL, NULL, NULL, false);
INSERT INTO public.tokens VALUES ('da71099095a3', 'first-admin', '', '870af6d2effcf1b5ddeef8b011ce0e1db3bfa2bdd32c62bdc7c3aadceb2856ca', 'admin:*:*', '', 1799078822.7358177, NULL, NULL, NULL, NULL, false);

ALTER TABLE ONLY public.alembic_version
    ADD CONSTRAINT alembic_version_pkey PRIMARY KEY (version_num);

ALTER TABLE ONLY public.blocks
    ADD CONSTRAINT blocks_pkey PRIMARY KEY (rule, is_hosted);

ALTER TABLE ONLY public.cached_files
    ADD CONSTRAINT cached_files_pkey PRIMARY KEY (index_name, project, filename);

ALTER TABLE ONLY public.changes
    ADD CONSTRAINT changes_pkey PRIMARY KEY (id);

ALTER TABLE ONLY public.counters
    ADD CONSTRAINT counters_pkey PRIMARY KEY (hour, series);

ALTER TABLE ONLY public.download_records
    ADD CONSTRAINT download_records_pkey PRIMARY KEY (project, version, filename, layer, through, name, via, address);

ALTER TABLE ONLY public.downloaded_files
    ADD CONSTRAINT downloaded_files_pkey PRIMARY KEY (project, version, filename, layer, through);

ALTER TABLE ONLY public.downloads
    ADD CONSTRAINT downloads_pkey PRIMARY KEY (day, index_name, project, filename, agent);

ALTER TABLE ONLY public.events
    ADD CONSTRAINT events_pkey PRIMARY KEY (id);

ALTER TABLE ONLY public.exposures
    ADD CONSTRAINT exposures_pkey PRIMARY KEY (id);

ALTER TABLE ONLY public.file_facts
    ADD CONSTRAINT file_facts_pkey PRIMARY KEY (project, kind, index_name, filename);

ALTER TABLE ONLY public.followed_pages
    ADD CONSTRAINT followed_pages_pkey PRIMARY KEY (index_name, project);

ALTER TABLE ONLY public.hosted_files
    ADD CONSTRAINT hosted_files_pkey PRIMARY KEY (project, index_name, filename);

ALTER TABLE ONLY public.hosted_metadata
    ADD CONSTRAINT hosted_metadata_pkey PRIMARY KEY (sha256);

ALTER TABLE ONLY public.hosted_projects
    ADD CONSTRAINT hosted_projects_pkey PRIMARY KEY (index_name, project);

ALTER TABLE ONLY public.journal
    ADD CONSTRAINT journal_pkey PRIMARY KEY (serial);

ALTER TABLE ONLY public.misses
    ADD CONSTRAINT misses_pkey PRIMARY KEY (index_name, project, version);

ALTER TABLE ONLY public.overrides
    ADD CONSTRAINT overrides_pkey PRIMARY KEY (project, index_name, filename);

ALTER TABLE ONLY public.page_bodies
    ADD CONSTRAINT page_bodies_pkey PRIMARY KEY (index_name, project);

ALTER TABLE ONLY public.page_heads
    ADD CONSTRAINT page_heads_pkey PRIMARY KEY (index_name, project);

ALTER TABLE ONLY public.people
    ADD CONSTRAINT people_pkey PRIMARY KEY (id);

ALTER TABLE ONLY public.provenance
    ADD CONSTRAINT provenance_pkey PRIMARY KEY (project, filename, origin);

ALTER TABLE ONLY public.removals
    ADD CONSTRAINT removals_pkey PRIMARY KEY (index_name, project, filename);

ALTER TABLE ONLY public.serial_floors
    ADD CONSTRAINT serial_floors_pkey PRIMARY KEY (source, project);

ALTER TABLE ONLY public.sessions
    ADD CONSTRAINT sessions_pkey PRIMARY KEY (key);

ALTER TABLE ONLY public.settings_revisions
    ADD CONSTRAINT settings_revisions_pkey PRIMARY KEY (id);

ALTER TABLE ONLY public.state
    ADD CONSTRAINT state_pkey PRIMARY KEY (key);

ALTER TABLE ONLY public.tokens
    ADD CONSTRAINT tokens_pkey PRIMARY KEY (id);

ALTER TABLE ONLY public.waivers
    ADD CONSTRAINT waivers_pkey PRIMARY KEY (index_name, rule);

CREATE INDEX cached_files_by_blob ON public.cached_files USING btree (sha256);

CREATE INDEX cached_files_by_use ON public.cached_files USING btree (pinned, used_at);

CREATE INDEX download_records_by_time ON public.download_records USING btree (last_at);

CREATE INDEX events_by_kind ON public.events USING btree (kind, id);

CREATE INDEX events_by_project ON public.events USING btree (project, id);

CREATE UNIQUE INDEX exposures_by_release ON public.exposures USING btree (project, version, layer, cause_key);

CREATE INDEX followed_pages_by_due ON public.followed_pages USING btree (index_name, due_at);

CREATE INDEX hosted_files_by_blob ON public.hosted_files USING btree (sha256);

CREATE INDEX hosted_files_by_identity ON public.hosted_files USING btree (project, index_name, identity);

CREATE INDEX journal_by_project ON public.journal USING btree (project, serial);

CREATE INDEX people_by_check ON public.people USING btree (checked_at);

CREATE INDEX sessions_by_holder ON public.sessions USING btree (holder);

CREATE UNIQUE INDEX tokens_by_digest ON public.tokens USING btree (digest);

CREATE UNIQUE INDEX tokens_by_name ON public.tokens USING btree (owner, name);

CREATE INDEX tokens_by_parent ON public.tokens USING btree (parent);
