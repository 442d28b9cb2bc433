"""The typed workloads' pydantic models."""

from pydantic import BaseModel


class Customer(BaseModel):
    name: str
    email: str
    vip: bool


class Item(BaseModel):
    sku: str
    quantity: int
    cents: int


class Record(BaseModel):
    key: int
    name: str
    email: str
    score: float
    active: bool
    group: int


class Rows(BaseModel):
    rows: list[Record]


class Answer(BaseModel):
    b: int


def record(key):
    return {
        "key": key,
        "name": f"user {key}",
        "email": f"user{key}@example.com",
        "score": key + 0.5,
        "active": key % 2 == 0,
        "group": key % 7,
    }
