"""Debian's servers, started on loopback for one test."""

import json
import os
import shutil
import signal
import subprocess
import tempfile
import time
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.support.programs import Service, free_port, tool

S3_ENVIRONMENT = {
    "AWS_ACCESS_KEY_ID": "tests",
    "AWS_SECRET_ACCESS_KEY": "tests-secret",
    "AWS_REGION": "us-east-1",
}


def nginx(folder, port, server, http=""):
    temporary = "".join(
        f"{kind}_temp_path {folder};"
        for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    (folder / "nginx.conf").write_text(
        f"daemon off; master_process off; pid {folder}/nginx.pid; events {{}}\n"
        f"http {{ access_log off; {temporary} {http} server {{ {server} }} }}"
    )
    return Service(port, "/usr/sbin/nginx", "-e", "stderr", "-c", folder / "nginx.conf", cwd=folder)


def redis(folder):
    port = free_port()
    service = Service(
        port, "redis-server", "--bind", "127.0.0.1", "--port", port, "--save", "", cwd=folder
    )
    service.url = f"redis://127.0.0.1:{port}/0"
    return service


class Postgres(Service):
    def start(self):
        super().start()
        ready = ["pg_isready", "-q", "-h", "127.0.0.1", "-p", str(self.port)]
        while subprocess.run(ready, check=False).returncode:
            time.sleep(0.05)
        return self

    def new_database(self):
        import psycopg

        name, base = f"test_{os.urandom(4).hex()}", f"postgresql://postgres@127.0.0.1:{self.port}"
        with psycopg.connect(base, autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{base}/{name}"


@contextmanager
def postgres():
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"))
    user = "postgres" if os.geteuid() == 0 else None  # It refuses to run as root.
    with tempfile.TemporaryDirectory() as name:
        folder, port = Path(name), free_port()
        if user:
            shutil.chown(folder, user)
        setup = [programs / "initdb", "-N", "-A", "trust", "-U", "postgres", "-E", "UTF8", "data"]
        subprocess.run(setup, cwd=folder, user=user, check=True, capture_output=True)
        command = [programs / "postgres", "-D", "data", "-h", "127.0.0.1", "-p", port, "-k", folder]
        with Postgres(port, *command, cwd=folder, user=user, stop_signal=signal.SIGINT) as service:
            yield service


class Seaweed(Service):
    BUCKET = "wheelgate"

    def __init__(self, folder):
        ports = {name: free_port() for name in ("master", "volume", "filer", "s3")}
        keys = {"accessKey": "tests", "secretKey": "tests-secret"}
        identity = {
            "name": "tests",
            "credentials": [keys],
            "actions": ["Admin", "Read", "Write", "List"],
        }
        (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        options = [f"-{name}.port={port}" for name, port in ports.items()]
        options += [f"-{name}.port.grpc={free_port()}" for name in ports]
        super().__init__(
            ports["s3"],
            *(tool("seaweedfs", "weed"), "server", "-s3", "-s3.config=s3.json", f"-dir={folder}"),
            *(
                "-ip=127.0.0.1",
                "-ip.bind=127.0.0.1",
                "-master.volumeSizeLimitMB=256",
                "-volume.max=40",
            ),
            *("-master.raftHashicorp", "-master.telemetry=false", "-s3.port.iceberg=0", *options),
            cwd=folder,
            stop_signal=signal.SIGKILL,
        )
        self.endpoint = f"http://127.0.0.1:{self.port}"
        self._filer = f"http://127.0.0.1:{ports['filer']}"

    def start(self):
        """Returns once it takes writes, which is well after it listens."""
        super().start()
        probe = urllib.request.Request(
            f"{self._filer}/buckets/{self.BUCKET}/probe", b"x" * 5000, method="PUT"
        )
        for _ in range(300):
            with suppress(OSError), urllib.request.urlopen(probe, timeout=30):
                return self
            time.sleep(0.2)
        raise AssertionError("SeaweedFS takes no writes")

    def settings(self):
        return (
            f'blobs = "s3://{self.BUCKET}/{os.urandom(4).hex()}"\ns3_endpoint = "{self.endpoint}"\n'
        )


class Slapd(Service):
    """OpenLDAP with TLS, and with `dev` (password `pass word `) in the group `engineering`."""

    BASE = "dc=corp,dc=example"
    DEV = f"uid=dev,{BASE}"

    def __init__(self, folder, authority):
        self.plain_port, port = free_port(), free_port()
        (folder / "ldap").mkdir()
        schemas = ("core", "cosine", "inetorgperson")
        (folder / "slapd.conf").write_text(
            "".join(f"include /etc/ldap/schema/{name}.schema\n" for name in schemas)
            + f"modulepath /usr/lib/ldap\nmoduleload back_mdb\nallow bind_anon_dn\n"
            f"TLSCertificateFile {authority.cert_file}\n"
            f"TLSCertificateKeyFile {authority.cert_file}\n"
            f'database mdb\nsuffix "{self.BASE}"\ndirectory {folder / "ldap"}\n'
            f'rootdn "cn=admin,{self.BASE}"\nrootpw hush\n'
        )
        urls = f"ldap://127.0.0.1:{self.plain_port} ldaps://127.0.0.1:{port}"
        super().__init__(
            port, "/usr/sbin/slapd", "-d", "0", "-f", "slapd.conf", "-h", urls, cwd=folder
        )

    def admin(self):
        import ldap3

        url = f"ldap://127.0.0.1:{self.plain_port}"
        return ldap3.Connection(
            url, f"cn=admin,{self.BASE}", "hush", auto_bind=True, raise_exceptions=True
        )

    def add_dev(self, admin):
        admin.add(
            self.DEV, "inetOrgPerson", {"cn": "dev", "sn": "dev", "userPassword": "pass word "}
        )

    def __enter__(self):
        with self.start().admin() as admin:
            admin.add(self.BASE, ["dcObject", "organization"], {"o": "corp"})
            self.add_dev(admin)
            admin.add(f"cn=engineering,{self.BASE}", "groupOfNames", {"member": self.DEV})
        return self

    def settings(self, url=None):
        return f"""
            [ldap]
            url = "{url or f"ldaps://127.0.0.1:{self.port}"}"
            bind_dn = "cn=admin,{self.BASE}"
            bind_password = "hush"
            user_base = "{self.BASE}"
            group_base = "{self.BASE}"
            [role.developer]
            groups = ["engineering"]
            grants = ["read:main:*", "upload:main:acme*"]
        """
