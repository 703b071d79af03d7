# PostgreSQL and MariaDB, with their default, durable settings.
#
#   ROWLIFT_TEST_POSTGRES, ROWLIFT_TEST_MYSQL  URLs of an account that may create databases and accounts
#   ROWLIFT_TEST_POSTGRES_BIN                  its programs, for a test that restarts a server of its own

postgres_bin() { find /usr/lib/postgresql/*/bin -name initdb -printf '%h\n' 2>/dev/null | sort -V | tail -n 1 || true; }

# Not mariadb-server, which leaves a service that listens on every interface.
database_needs=('/usr/lib/postgresql/*/bin/initdb:postgresql' /usr/sbin/mariadbd:mariadb-server-core
  /usr/bin/mariadb:mariadb-client-core openssl:openssl)

prepare_databases() {
  pick_port postgres
  pick_port mariadb
  echo "$password" >"$folder/password"
  cat >"$folder/account.sql" <<SQL
CREATE DATABASE rowlift;
CREATE USER rowlift IDENTIFIED BY '$password';
GRANT ALL ON *.* TO rowlift WITH GRANT OPTION;
SQL
  export ROWLIFT_TEST_POSTGRES="postgres://rowlift:$password@127.0.0.1:${port[postgres]}/postgres"
  ROWLIFT_TEST_POSTGRES_BIN=$(postgres_bin)
  export ROWLIFT_TEST_POSTGRES_BIN
  export ROWLIFT_TEST_MYSQL="mysql://rowlift:$password@127.0.0.1:${port[mariadb]}/rowlift"
}

serve_postgres() {
  local bin
  bin=$(postgres_bin)
  "${unprivileged[@]}" "$bin/initdb" -D "$folder/postgres" -U rowlift --pwfile "$folder/password" -A scram-sha-256 \
    -E UTF8 --locale C.UTF-8 --no-sync
  # For the test of a server that insists on TLS.
  sed -i '1i hostnossl all tls_only all reject' "$folder/postgres/pg_hba.conf"
  exec "${unprivileged[@]}" "$bin/postgres" -D "$folder/postgres" -h 127.0.0.1 -p "${port[postgres]}" -k "$folder" \
    -c ssl=on -c ssl_cert_file="$folder/server.pem" -c ssl_key_file="$folder/server.key"
}

serve_mariadb() {
  "${unprivileged[@]}" mariadb-install-db --no-defaults --datadir="$folder/mariadb" --skip-test-db --skip-name-resolve
  exec "${unprivileged[@]}" /usr/sbin/mariadbd --no-defaults --datadir="$folder/mariadb" --tmpdir="$folder" \
    --bind-address=127.0.0.1 --port="${port[mariadb]}" --socket="$folder/mariadb.sock" --skip-name-resolve \
    --character-set-server=utf8mb4 --init-file="$folder/account.sql" \
    --ssl-cert="$folder/server.pem" --ssl-key="$folder/server.key"
}

# Their data is thrown away, so neither needs to save it.
start_databases() {
  start postgres "ready to accept connections" QUIT serve_postgres
  start mariadb "ready for connections" KILL serve_mariadb
}
