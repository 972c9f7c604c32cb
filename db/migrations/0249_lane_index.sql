-- +goose NO TRANSACTION
-- +goose Up
drop index concurrently if exists onceward.deliveries_in_lane;
create index concurrently deliveries_in_lane on onceward.deliveries (handler_id, order_key, behind, lane_place)
    where order_key is not null;
drop index concurrently if exists onceward.deliveries_in_lane_stand_in;
