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

CREATE TABLE public.audit (
    id bigint NOT NULL,
    at bigint NOT NULL,
    actor text NOT NULL,
    action text NOT NULL,
    index_name text,
    project text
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

CREATE TABLE public.downloads (
    day text NOT NULL,
    index_name text NOT NULL,
    project text NOT NULL,
    filename text NOT NULL,
    agent text NOT NULL,
    downloads bigint NOT NULL
);

CREATE TABLE public.followed_pages (
    index_name text NOT NULL,
    project text NOT NULL,
    etag text,
    key text,
    under_index bytea,
    at_root bytea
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
    summary text NOT NULL
);

CREATE TABLE public.journal (
    serial bigint NOT NULL,
    index_name text NOT NULL,
    project text NOT NULL,
    version text,
    action text NOT NULL,
    at bigint,
    actor text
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
    summary text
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

CREATE TABLE public.state (
    key text NOT NULL,
    value text NOT NULL
);

CREATE TABLE public.tokens (
    name text NOT NULL,
    digest text NOT NULL,
    grants text NOT NULL,
    created_at double precision NOT NULL,
    expires_at double precision
);

INSERT INTO public.alembic_version VALUES ('0001');

INSERT INTO public.audit VALUES (1, 1799066578, 'command line', 'create token making with admin:*:*', NULL, NULL);
INSERT INTO public.audit VALUES (2, 1799066579, 'command line', 'create token uploader with write:local:private', NULL, NULL);
INSERT INTO public.audit VALUES (3, 1799066581, 'first start', 'create token first-admin with admin:*:*', NULL, NULL);
INSERT INTO public.audit VALUES (4, 1799066586, 'command line', 'revoke token making', NULL, NULL);

INSERT INTO public.cached_files VALUES ('pypi', 'public', 'public-1.0-py3-none-any.whl.metadata', 'f96463abf19de47a', 'b136a62f8a8f7eae334aa2be4e4016dff44eca477cdc17961d6193552e37cafc', 49, 1799066582.7477107, false);
INSERT INTO public.cached_files VALUES ('pypi', 'public', 'public-1.0-py3-none-any.whl', 'f96463abf19de47a', 'f96463abf19de47abae342e2952506d1ad934621cdcd6c656cecf235a39ab541', 887, 1799066582.7706585, true);

INSERT INTO public.changes VALUES (1, '+tokens', '');
INSERT INTO public.changes VALUES (2, '+tokens', '');
INSERT INTO public.changes VALUES (3, '+tokens', '');
INSERT INTO public.changes VALUES (4, '+local', 'private');
INSERT INTO public.changes VALUES (5, '+local', 'private');
INSERT INTO public.changes VALUES (6, '+local', 'private');
INSERT INTO public.changes VALUES (7, 'pypi', 'public');
INSERT INTO public.changes VALUES (8, 'pypi+files', 'public');
INSERT INTO public.changes VALUES (9, 'pypi+files', 'public');
INSERT INTO public.changes VALUES (10, '+local', 'private');
INSERT INTO public.changes VALUES (11, '+local', 'private');
INSERT INTO public.changes VALUES (12, '+tokens', '');
INSERT INTO public.changes VALUES (13, 'pypi', 'public');

INSERT INTO public.counters VALUES (1799064000, 'requests uploads 200', 3);
INSERT INTO public.counters VALUES (1799064000, 'sent_bytes uploads', 21);

INSERT INTO public.hosted_files VALUES ('private', 'local', 'private-1.0-py3-none-any.whl', '1.0', '1 py3-none-any', '6bb0f95d2027456b76d78f81d3fdeb20a64d250458a1c9cd115e377b707b8ff0', 903, '2027-01-04T12:43:01.112733Z', NULL, 'e677874f224ce2c05f9719e4b8906964424de27aa2c232a9d062becaac795abc', NULL, NULL, false);
INSERT INTO public.hosted_files VALUES ('private', 'local', 'private-2.0-py3-none-any.whl', '2.0', '2 py3-none-any', '06b70f10c905d0b9acd79b1afc3151a35a025014b1167860670a402ef18e8984', 903, '2027-01-04T12:43:01.132059Z', NULL, 'd802b2fcaf0ab101b10d759f9b874cc435f3b9054a2643e4309ee34e511101b4', 'broken', NULL, false);
INSERT INTO public.hosted_files VALUES ('private', 'local', 'private-3.0-py3-none-any.whl', '3.0', '3 py3-none-any', '0c55e319120e4725fa3d560d999c1f96326ca4c7710911a4dce932c8ef59e0be', 903, '2027-01-04T12:43:01.140105Z', NULL, 'e919e7eec7a9592396e9e8cb44bdaf9b7d1d4dc12b62a04c06588f5da72df905', NULL, 1799066585.5790954, false);

INSERT INTO public.hosted_metadata VALUES ('e677874f224ce2c05f9719e4b8906964424de27aa2c232a9d062becaac795abc', '\x4d657461646174612d56657273696f6e3a20322e310a4e616d653a20707269766174650a56657273696f6e3a20312e300a0a');
INSERT INTO public.hosted_metadata VALUES ('d802b2fcaf0ab101b10d759f9b874cc435f3b9054a2643e4309ee34e511101b4', '\x4d657461646174612d56657273696f6e3a20322e310a4e616d653a20707269766174650a56657273696f6e3a20322e300a0a');
INSERT INTO public.hosted_metadata VALUES ('e919e7eec7a9592396e9e8cb44bdaf9b7d1d4dc12b62a04c06588f5da72df905', '\x4d657461646174612d56657273696f6e3a20322e310a4e616d653a20707269766174650a56657273696f6e3a20332e300a0a');

INSERT INTO public.hosted_projects VALUES ('local', 'private', '');

INSERT INTO public.journal VALUES (1, 'local', 'private', '1.0', 'add file private-1.0-py3-none-any.whl', 1799066581, 'making');
INSERT INTO public.journal VALUES (2, 'local', 'private', '2.0', 'add file private-2.0-py3-none-any.whl', 1799066581, 'making');
INSERT INTO public.journal VALUES (3, 'local', 'private', '3.0', 'add file private-3.0-py3-none-any.whl', 1799066581, 'making');
INSERT INTO public.journal VALUES (4, 'local', 'private', '2.0', 'yank private-2.0-py3-none-any.whl', 1799066584, 'command line');
INSERT INTO public.journal VALUES (5, 'local', 'private', '3.0', 'remove file private-3.0-py3-none-any.whl', 1799066585, 'command line');

INSERT INTO public.page_bodies VALUES ('pypi', 'public', '\x785ea5d0cd6e14310c07f03b8f91f3ec8e3f122799e7e04455213b71e88a61baea6c4155d57747948f22041cc027db07fbafdf63d8f48387259cef6d3db53085715a7d0fcbd5f5143efadd7ebaddf6b06cf7eb3a85fda297fb5fa6b777aefbedf663e977275dc3929f5e5d7dbb79c0231cce0f7cd86e373fe8f670fc74b386299c1fcea730859bcbe5bccc33523ec2118eb8440448f359db7b7de7fbdc74b63e3b97182b22e504e423570271f3d689207a495ebc31d970e542b58ee22d8d62599068fe6b8ec7b0df2825094b1855a2b0dac0da3d6635758ee4541325908eda2b47216cbd756992a4791bc449b9aaa588e1692a254f8180e00078007a0dbc405c201de14bc99b303d3b3dbe3c356451a151b48ceceacc5195cca34740e963c4e84d63cead37cc55b00b564e899c73d3d1c2d33474ddfdeb6198e0b9b97ee1a7ffe297317b9f8551dc0bb1c581d17283e87d30188ab451b237e2d109012bd4ced5a1278e19d0127ee7ff7d8e9f24b85aaeddf3a0a206057aee5a47a956c00a276939b2754fd992e75125ba67357054ef5190ff899faad5d42383942aad164468d40d0d2d6213ef2335a3dec14bb2145ba782cec6a51460697fe4ff0c628df79c');

INSERT INTO public.page_heads VALUES ('pypi', 'public', 'http://127.0.0.1:41005/simple/', '50c1c8aa23856d24c2a17b228d678474', 7, 1799066588.370678, 'http://127.0.0.1:41005/simple/', '"2afdf0e9c22616b922ab2eabef01bf60b0efeb60649fd85c174529f236298936"', NULL, NULL, false, NULL);

INSERT INTO public.serial_floors VALUES ('http://127.0.0.1:41005/simple/', 'public', 7);

INSERT INTO public.state VALUES ('journal-identity', '"1c2c3f64c66c7312"');
INSERT INTO public.state VALUES ('first-token-issued', 'true');
INSERT INTO public.state VALUES ('cache-bytes', '936');
INSERT INTO public.state VALUES ('agents', '{"2027-01-04":[]}');
INSERT INTO public.state VALUES ('bundle-source', '{"id":"d0d5ce9e38d7ea97c7c013d97a2d8be4bbc0b06bc970b8436ae2791cd02c1f1e","sequence":1799066588362578}');

INSERT INTO public.tokens VALUES ('uploader', '21970a0e7df709678ec233eaeeab91b246fa407168193db40f01de7a0b718185', 'write:local:private', 1799066579.2764359, NULL);
INSERT INTO public.tokens VALUES ('first-admin', 'dfa60815f5ee3b08bd33eab356dd65dc13177458f7f3a70950d95982754dfce7', 'admin:*:*', 1799066581.0893278, NULL);

ALTER TABLE ONLY public.alembic_version
    ADD CONSTRAINT alembic_version_pkey PRIMARY KEY (version_num);

ALTER TABLE ONLY public.audit
    ADD CONSTRAINT audit_pkey PRIMARY KEY (id);

ALTER TABLE ONLY public.cached_files
    ADD CONSTRAINT cached_files_pkey PRIMARY KEY (index_name, project, filename);

ALTER TABLE ONLY public.changes
    ADD CONSTRAINT changes_pkey PRIMARY KEY (id);

ALTER TABLE ONLY public.counters
    ADD CONSTRAINT counters_pkey PRIMARY KEY (hour, series);

ALTER TABLE ONLY public.downloads
    ADD CONSTRAINT downloads_pkey PRIMARY KEY (day, index_name, project, filename, agent);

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

ALTER TABLE ONLY public.removals
    ADD CONSTRAINT removals_pkey PRIMARY KEY (index_name, project, filename);

ALTER TABLE ONLY public.serial_floors
    ADD CONSTRAINT serial_floors_pkey PRIMARY KEY (source, project);

ALTER TABLE ONLY public.state
    ADD CONSTRAINT state_pkey PRIMARY KEY (key);

ALTER TABLE ONLY public.tokens
    ADD CONSTRAINT tokens_pkey PRIMARY KEY (name);

CREATE INDEX cached_files_by_blob ON public.cached_files USING btree (sha256);

CREATE INDEX cached_files_by_use ON public.cached_files USING btree (pinned, used_at);

CREATE INDEX hosted_files_by_blob ON public.hosted_files USING btree (sha256);

CREATE INDEX hosted_files_by_identity ON public.hosted_files USING btree (project, index_name, identity);

CREATE INDEX journal_by_project ON public.journal USING btree (project, serial);
