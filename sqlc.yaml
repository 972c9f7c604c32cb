version: "2"
sql:
  - engine: postgresql
    schema:
      - db/schema.sql
      - db/migrations/0001
      - db/migrations
      - db/functions/shared
      - db/functions
    queries: db/queries
    gen:
      go:
        package: store
        out: internal/store
        sql_package: pgx/v5
        emit_pointers_for_null_types: true
        omit_unused_structs: true
        output_db_file_name: db.sql.go
        output_models_file_name: models.sql.go
        query_parameter_limit: 2
        overrides:
          - db_type: uuid
            go_type: {import: github.com/onceward/onceward/internal/event, type: Key}
          - db_type: timestamptz
            go_type: time.Time
          - db_type: pg_catalog.timestamptz
            go_type: time.Time
          - db_type: timestamptz
            nullable: true
            go_type: {import: time, type: Time, pointer: true}
          - db_type: pg_catalog.timestamptz
            nullable: true
            go_type: {import: time, type: Time, pointer: true}
