"""What teams have spent, and what they were allowed beyond their budgets."""

from datetime import date
from typing import Annotated

from sqlalchemy import BigInteger
from sqlalchemy.orm import Mapped, mapped_column

from storage.models.base import Base

Sum = Annotated[int, mapped_column(BigInteger, default=0)]


class Spending(Base):
    """The sum of one person's model calls on one day (UTC). It is added to in the transaction that stores a call."""

    __tablename__ = "spending"

    team: Mapped[str] = mapped_column(primary_key=True)
    day: Mapped[date] = mapped_column(primary_key=True)
    person: Mapped[str] = mapped_column(primary_key=True)
    calls: Mapped[Sum]
    unpriced_calls: Mapped[Sum]
    input_tokens: Mapped[Sum]
    output_tokens: Mapped[Sum]
    cache_read_tokens: Mapped[Sum]
    cache_write_tokens: Mapped[Sum]
    nanodollars: Mapped[Sum]
    stand_in_nanodollars: Mapped[int] = mapped_column(BigInteger, default=0, server_default="0")
    """What budgets count for the calls with no known price. It is no cost."""


class Extension(Base):
    __tablename__ = "extensions"

    team: Mapped[str] = mapped_column(primary_key=True)
    month: Mapped[date] = mapped_column(primary_key=True)
    """Its first day."""
    nanodollars: Mapped[Sum]
