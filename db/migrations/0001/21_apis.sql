-- Each API's key space as it was last served, so that a start which would leave it is refused.
create table onceward.apis (
    path    text primary key,
    name    text not null,
    labels  text[] not null, -- every name that its rows in requests may carry
    divided text not null    -- what keeps its keys apart
);
