"""Which ligand, receptor and gene set go together."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
import pandas as pd

from cccdist.arrays import Array
from cccdist.errors import InputError, listing, suggestion
from cccdist.io.databases import subunits
from cccdist.io.frames import FrameInMemory
from cccdist.io.genes import ABSENT, match_genes, read_gene_names
from cccdist.io.tables import fold_heading, spelled_alike, speller

MOST_TRIPLETS = 20_000_000
ANY = -1
# A smaller set that holds a ligand and its receptor describes their binding, and not what follows from it.
_LEAST_GENES = 10
_CLASS_OF_PATHWAY = re.compile(r"^(?:signall?ing|(?:cell_)?adhesion)_by_")


@dataclass(frozen=True, eq=False)
class GeneSets:
    sets: dict[str, set[str]]

    @classmethod
    def of(cls, sets: Mapping[str, list[str]], known: list[str], gene_of_id: Mapping[str, str]) -> "GeneSets":
        """Spells the `known` genes as they are spelled there, so that a ligand is recognised in its own set."""
        given = sorted({gene for genes in sets.values() for gene in genes})
        names = read_gene_names(FrameInMemory(pd.DataFrame(index=pd.Index(given, dtype=object))))
        found = zip(given, names.symbols, match_genes(names, known, gene_of_id).tolist(), strict=True)
        spelling = {gene: symbol if at == ABSENT else known[at] for gene, symbol, at in found}
        return cls({name: {spelling[gene] for gene in genes} for name, genes in sets.items()})

    @cached_property
    def _folded(self) -> dict[str, str]:
        return {name: fold_heading(name) for name in self.sets}

    @cached_property
    def _holding(self) -> dict[str, set[str]]:
        holding: dict[str, set[str]] = {}
        for name, genes in self.sets.items():
            for gene in genes if len(genes) >= _LEAST_GENES else ():
                holding.setdefault(gene, set()).add(name)
        return holding

    def named_like(self, pathway: str, *, exact_first: bool) -> list[str]:
        """CellPhoneDB's "Signaling by WNT" is every set with WNT in its name. Other names match exactly first."""
        folded = fold_heading(pathway)
        same = [pathway] if pathway in self.sets else [name for name, each in self._folded.items() if each == folded]
        if same and (exact_first or not _CLASS_OF_PATHWAY.match(folded)):
            return same
        words = filter(None, (_CLASS_OF_PATHWAY.sub("", fold_heading(each)) for each in pathway.split("/")))
        # Plurals and numbered members count, as "Interleukins" and "WNT5A" do; "TICAM1" is no "ICAM".
        endings = [word if word[-1].isdigit() else rf"{word.removesuffix('s')}(?:s|\d+[a-z]?)?" for word in words]
        pattern = re.compile(rf"(?:^|_)(?:{'|'.join(endings)})(?:_|$)")
        return [name for name, each in self._folded.items() if endings and pattern.search(each)]

    def smallest_with(self, ligand: str, receptor: str) -> str | None:
        both = self._holding.get(ligand, set()) & self._holding.get(receptor, set())
        return min(both, key=lambda name: (len(self.sets[name]), name), default=None)


@dataclass(frozen=True, eq=False)
class Candidates:
    """Ligand, receptor and pathway, before cell types are put to them."""

    table: pd.DataFrame
    """`ligand` and `receptor` (in `genes`), `pathway` (in `pathways`), `interaction_id`, `source` and `target`."""
    genes: list[str]
    """The ligands and receptors, then the sets' other genes."""
    n_exposures: int
    pathways: list[str | None]
    members: list[Array]
    """For each pathway, its genes' positions in `genes`."""
    set_names: list[list[str]]

    @classmethod
    def of(cls, interactions: pd.DataFrame, gene_sets: GeneSets, *, are_triplets: bool) -> "Candidates":
        """interactions: as a database has them, and with `source` and `target` if they are a user's triplets."""
        matched: dict[str | None, list[str]] = {None: []}
        for name in interactions["pathway"].dropna().unique():
            matched[name] = gene_sets.named_like(name, exact_first=are_triplets)
        ids: dict[tuple[str, str, str | None, str, str], list[str]] = {}
        for row in interactions.itertuples():
            for ligand, receptor in product(row.ligand, row.receptor):
                pathway = row.pathway
                if not (are_triplets or matched[pathway]) and (name := gene_sets.smallest_with(ligand, receptor)):
                    pathway = name
                    matched.setdefault(name, [name])
                types = (row.source, row.target) if are_triplets else ("", "")
                ids.setdefault((ligand, receptor, pathway, *types), []).append(row.interaction_id)
        table = pd.DataFrame(list(ids), columns=["ligand", "receptor", "pathway", "source", "target"], dtype=object)
        pathways = list(dict.fromkeys(table["pathway"]))
        if not any(matched[name] for name in pathways):
            raise InputError(
                f"no gene set matches a pathway, such as {listing(filter(None, pathways), 3)}, and none is assigned "
                f"for holding a ligand with its receptor. The sets: {listing(gene_sets.sets, 3)}. Use sets of the "
                "data's species, or name each pair's set in a table of --triplets."
            )
        in_sets = [{gene for name in matched[pathway] for gene in gene_sets.sets[name]} for pathway in pathways]
        exposures = sorted({*table["ligand"], *table["receptor"]})
        genes = exposures + sorted(set().union(*in_sets) - set(exposures))
        position = {gene: at for at, gene in enumerate(genes)}
        table = table.assign(
            ligand=table["ligand"].map(position),
            receptor=table["receptor"].map(position),
            pathway=[pathways.index(name) for name in table["pathway"]],
            interaction_id=[";".join(filter(None, dict.fromkeys(each))) or None for each in ids.values()],
        )
        members = [np.array(sorted(position[gene] for gene in each), int) for each in in_sets]
        return cls(table, genes, len(exposures), pathways, members, [matched[name] for name in pathways])

    def between(self, types: Sequence[str], dropped: Sequence[str], *, autocrine: bool) -> pd.DataFrame:
        """Every triplet, by `source` and `target`, with its `candidate` and that one's genes and pathway."""
        code_of = {"": ANY} | dict.fromkeys(dropped, len(types)) | {name: at for at, name in enumerate(types)}
        named = self.table[["source", "target"]].map(speller(code_of))
        for name in {*named["source"], *named["target"]} - set(code_of):
            raise InputError(
                f"--triplets names the cell type {name!r}, which the data lacks. {suggestion(name, types)}"
            )
        sources, targets = (named[side].map(code_of).to_numpy() for side in ("source", "target"))
        n_triplets = int((np.where(sources == ANY, len(types), 1) * np.where(targets == ANY, len(types), 1)).sum())
        if n_triplets > MOST_TRIPLETS:
            raise InputError(
                f"{len(types):,} cell types make {n_triplets:,} triplets; the limit is {MOST_TRIPLETS:,}. Use coarser "
                "types, or choose some with --where or --triplets."
            )
        keys = self.table.groupby(["ligand", "receptor", "pathway"]).ngroup().to_numpy()
        parts = []
        for source, target in product(range(len(types)), repeat=2):
            wanted = np.isin(sources, [source, ANY]) & np.isin(targets, [target, ANY])
            own = np.flatnonzero(wanted if autocrine or source != target else (sources == source) & (targets == target))
            own = own[np.sort(np.unique(keys[own], return_index=True)[1])]
            parts.append(np.array([np.full(len(own), source), np.full(len(own), target), own], np.int32))
        triplets = pd.DataFrame(np.hstack(parts).T, columns=["source", "target", "candidate"])
        if triplets.empty:
            raise InputError(
                f"there is no pair of cell types among {listing(types)}. Keep two or more, or pass --autocrine."
            )
        for column in ("ligand", "receptor", "pathway"):
            triplets[column] = self.table[column].to_numpy(np.int32)[triplets["candidate"]]
        return triplets


def as_interactions(triplets: pd.DataFrame, gene_sets: GeneSets) -> pd.DataFrame:
    """A pathway is spelled as its set is, or else in one way, so that no triplet is fitted twice."""
    given, spell = list(triplets["pathway"]), speller(gene_sets.sets)
    pathways = [
        own if own in gene_sets.sets else spell(usual) for own, usual in zip(given, spelled_alike(given), strict=True)
    ]
    return triplets.assign(pathway=pathways, **{side: triplets[side].map(subunits) for side in ("ligand", "receptor")})
