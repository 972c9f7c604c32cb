-- No unique index stops a repeat here: Onceward does.
create table if not exists payments (
    id       text primary key default 'pay_' || left(md5(random()::text), 12),
    customer text not null,
    amount   bigint not null,
    status   text not null default 'pending'
);

create table if not exists ledger (
    payment_id text not null references payments,
    event_id   text not null,
    amount     bigint not null
);
