BEGIN TRANSACTION;
CREATE TABLE "_reconcile_loads" ("table_name" TEXT, "job" TEXT, "task" TEXT, "state" TEXT);
INSERT INTO "_reconcile_loads" VALUES('orders','load','orders','{"format": 1, "fingerprint": "2be595371428f5a79f25d993d9a5ae73", "position": "2026-03-02 11:30:00", "mark": null, "is_unfinished": false, "deletes_checked_at": 1798894510802, "removes_rows": true, "has_foreign_rows": false, "identity": [], "highest": null, "filled": [], "keys": [2, 1372405476]}');
CREATE TABLE "orders" ("id" INTEGER, "total" DECIMAL_BLOB, "updated_at" TIMESTAMP, PRIMARY KEY ("id"));
INSERT INTO "orders" VALUES(1,9.5,'2026-03-01 10:00:00');
INSERT INTO "orders" VALUES(2,20.25,'2026-03-02 11:30:00');
COMMIT;
