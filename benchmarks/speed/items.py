"""The table in which every server looks rows up."""

import csv
import sqlite3
from contextlib import closing
from pathlib import Path

ITEMS = 100_000
COLUMNS = ("id", "name", "price")


def item(number: int) -> dict[str, object]:
    return {"id": number, "name": f"Item {number * 7919 % ITEMS}", "price": number % 997}


def write_csv(file: Path, count: int = ITEMS) -> Path:
    with file.open("w", newline="") as text:
        writer = csv.DictWriter(text, COLUMNS)
        writer.writeheader()
        writer.writerows(map(item, range(count)))
    return file


def write_sqlite(file: Path) -> Path:
    with closing(sqlite3.connect(file)) as database, database:
        database.execute("CREATE TABLE items (id INTEGER PRIMARY KEY, name TEXT, price INTEGER)")
        database.executemany("INSERT INTO items VALUES (:id, :name, :price)", map(item, range(ITEMS)))
    return file
