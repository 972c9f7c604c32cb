-- +goose NO TRANSACTION
-- +goose Up
-- The next migration would rebuild the partial index deliveries_in_lane while it locks the table. Postgres keeps
-- a whole index as it is, so this one serves until the partial one has been built again.
drop index concurrently if exists onceward.deliveries_in_lane_stand_in;
create index concurrently deliveries_in_lane_stand_in on onceward.deliveries (handler_id, order_key, behind, lane_place);
