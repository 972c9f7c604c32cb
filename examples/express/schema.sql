-- There is no unique index, so an effect that ran twice would show.
create table if not exists credits (payment text not null, cents bigint not null);

do $$ begin create role shop; exception when duplicate_object then null; end $$;
grant insert on credits to shop;

-- All that the application needs of Onceward.
grant usage on schema onceward to shop;
