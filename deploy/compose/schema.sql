create table demo_effects (event_id text, type text, at timestamptz not null default now());
