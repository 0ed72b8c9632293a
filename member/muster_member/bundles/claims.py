"""Which parcel has each object, when several want it: the first to have asked. No I/O."""


class Claims:
    def __init__(self) -> None:
        self._by_object: dict[str, list[str]] = {}  # Its holder, then those that wait.
        self._by_parcel: dict[str, set[str]] = {}

    def claimants(self, id: str) -> list[str]:
        return list(self._by_object.get(id, ()))

    def claim(self, id: str, parcel: str) -> str:
        """Returns the parcel that has the object."""
        claimants = self._by_object.setdefault(id, [])
        if parcel not in claimants:
            claimants.append(parcel)
            self._by_parcel.setdefault(parcel, set()).add(id)
        return claimants[0]

    def give_up(self, parcel: str, *, keeping: set[str]) -> set[str]:
        """Returns the objects that the parcel no longer claims."""
        claimed = self._by_parcel.pop(parcel, set())
        if kept := claimed & keeping:
            self._by_parcel[parcel] = kept
        for id in claimed - kept:
            self._by_object[id].remove(parcel)
            if not self._by_object[id]:
                del self._by_object[id]
        return claimed - kept
