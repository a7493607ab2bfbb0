"""Each subject's time, cut into steps at their doses and visits."""

from typing import NamedTuple

import numpy as np

from jirt.data.doses import Dosing
from jirt.numerics.arrays import Floats, Ints, round_up
from jirt.numerics.stepping import Steps, divided


class Schedule(NamedTuple):
    steps: Steps  # of all subjects in turn
    counts: Ints  # [subject]
    reads: Ints  # [row]: how many of the subject's steps come before that visit
    room: int = 0  # for so many steps at least, to keep the shape that a program was compiled for

    @property
    def firsts(self) -> Ints:
        return self.counts.cumsum() - self.counts

    def padded(self, subjects: Ints, length: int) -> Steps:
        """With subjects on the last axis. Padding takes no time."""
        places, counts = np.arange(length)[:, None], self.counts[subjects]
        own = self.firsts[subjects] + np.minimum(places, counts - 1)
        start, length, jump, inflow, visit = (field[own] for field in self.steps)
        is_real = places < counts
        jump, inflow = (np.ascontiguousarray((field * is_real[..., None]).swapaxes(1, 2)) for field in (jump, inflow))
        return Steps(start, length * is_real, jump, inflow, visit.astype(np.int32))

    def length(self, subjects: Ints) -> int:
        return round_up(max(int(self.counts[subjects].max()), self.room))

    def divided(self, spent: Floats, subject: Ints, room: int) -> "Schedule":
        steps, counts = divided(self.steps, spent)
        before = np.append(0, counts.cumsum())
        firsts = self.firsts
        reads = before[firsts[subject] + self.reads] - before[firsts[subject]]
        return Schedule(steps, before[firsts + self.counts] - before[firsts], reads, room)


def schedule(subject: Ints, times: Floats, doses: Dosing | None) -> Schedule:
    """From time 0, or an earlier first dose, to the last visit. Visits before that see the initial state."""
    count, nothing = int(subject.max()) + 1, np.zeros(0, int)
    doses = doses or Dosing(nothing, 0.0 * nothing, 0.0 * nothing, 0.0 * nothing, nothing, nothing > 0)
    begins = np.zeros(count)
    np.minimum.at(begins, doses.subject, doses.time)
    flows = np.flatnonzero(doses.duration > 0)
    rates = np.divide(doses.amount, doses.duration, np.zeros(len(doses.time)), where=doses.duration > 0)
    # Events: the beginnings, the visits, the doses, and the ends of infusions.
    who = np.concatenate([np.arange(count), subject, doses.subject, doses.subject[flows]])
    when = np.concatenate([begins, times, doses.time, (doses.time + doses.duration)[flows]])
    rank = np.concatenate([np.zeros(count), np.full(len(times), 2), np.where(doses.first, 1, 3), np.ones(len(flows))])
    begins = (when := _without_rounding(when))[:count]
    jump, change = np.zeros((2, len(who), doses.compartment.max(initial=0) + 1))
    given, ended = count + len(times) + np.arange(len(rates)), len(who) - len(flows) + np.arange(len(flows))
    jump[given, doses.compartment], change[given, doses.compartment] = doses.amount * (rates == 0), rates
    change[ended, doses.compartment[flows]] = -rates[flows]

    order = np.lexsort((rank, when, who))
    who, when, jump, change, is_visit = who[order], when[order], jump[order], change[order], rank[order] == 2
    firsts, seen = np.searchsorted(who, np.arange(count)), is_visit.cumsum()
    visit = seen - (seen - is_visit)[firsts][who]
    is_in_time = visit < np.bincount(subject)[who]
    length = np.where(is_in_time & (when >= begins[who]), np.diff(when, append=when[-1]), 0)
    inflow = np.where(np.sign(change).cumsum(0) > 0, change.cumsum(0), 0)
    kept = (length > 0) | (jump.any(1) & is_in_time)
    kept[firsts] |= np.bincount(who, kept) == 0
    reads = np.empty(len(order), int)
    reads[order] = (before := kept.cumsum() - kept) - before[firsts][who]
    steps = Steps(*(field[kept] for field in (when, length, jump, inflow, np.maximum(visit - 1, 0))))
    return Schedule(steps, np.bincount(who[kept]), reads[count : count + len(times)])


def _without_rounding(times: Floats) -> Floats:
    """The seventh dose, one every 1/7 of a week, falls on week 1 and not just before or after it."""
    distinct, places = np.unique(times, return_inverse=True)
    is_new = np.diff(distinct, prepend=-np.inf) > 1e-13 * np.abs(distinct).max()
    return distinct[is_new][is_new.cumsum() - 1][places]
