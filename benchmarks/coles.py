"""pytorch-lifestream's CoLES on one event set. It runs in an environment without seqtab.

    python benchmarks/coles.py FOLDER OUT.parquet MINUTES

The settings are those of its own examples: a GRU of 256, five slices a user, Adam. It also gets
each event's gap and age. It has no input for attributes, and reads a text as one category.
"""

import json
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytorch_lightning as pl
import torch
from ptls.data_load.utils import collate_feature_dict
from ptls.frames import PtlsDataModule
from ptls.frames.coles import ColesDataset, CoLESModule
from ptls.frames.coles.split_strategy import SampleSlices
from ptls.nn import RnnSeqEncoder, TrxEncoder

LATEST, FEWEST_USERS, BATCH = 400, 5, 128


class Budget(pl.Callback):
    """Counts processor time, so that a busy machine does not cut the training short."""

    def __init__(self, minutes: float) -> None:
        self.end = time.process_time() + 60 * minutes * torch.get_num_threads()

    def on_train_batch_end(self, trainer: pl.Trainer, *_: object) -> None:
        trainer.should_stop = time.process_time() > self.end


def fields_of(events: pd.DataFrame, meta: dict) -> tuple[dict[str, np.ndarray], dict[str, int]]:
    """Each field of each event, and the size of each vocabulary."""
    seconds = (events["time"] - events["time"].min()).dt.total_seconds()
    users, fields, sizes = events["user_id"], {}, {}
    now = seconds.groupby(users).transform("max")
    if meta["cutoff"]:
        now = (pd.Timestamp(meta["cutoff"]) - events["time"].min()).total_seconds()
    numbers = {"gap": seconds.groupby(users).diff(), "age": now - seconds}
    for name, kind in meta["kinds"].items():
        if kind == "numeric":
            numbers[name] = events[name].astype(float)
        else:
            reach = users.groupby(events[name]).nunique()
            common = pd.Index(reach.index[reach >= FEWEST_USERS])
            fields[name] = common.get_indexer(events[name]).astype(np.int64) + 2  # 0 pads
            sizes[name] = len(common) + 2
    for name, values in numbers.items():
        logs = np.arcsinh(values)
        fields[name] = ((logs - logs.mean()) / (logs.std() or 1)).fillna(0).to_numpy(np.float32)
    return fields | {"event_time": seconds.to_numpy()}, sizes


def main(folder: Path, out: Path, minutes: float) -> None:
    torch.manual_seed(0)
    torch.set_flush_denormal(True)
    meta = json.loads((folder / "meta.json").read_text())
    events = pd.read_parquet(folder / "events.parquet")
    events["time"] = pd.to_datetime(events["time"], utc=True).dt.tz_localize(None)
    events = events.sort_values(["user_id", "time"], kind="stable", ignore_index=True)
    fields, sizes = fields_of(events, meta)
    rows = events.groupby("user_id").indices
    users = [
        {k: torch.tensor(v[own[-LATEST:]]) for k, v in fields.items()} for own in rows.values()
    ]

    encoder = RnnSeqEncoder(
        TrxEncoder(
            embeddings={name: {"in": size, "out": 16} for name, size in sizes.items()},
            numeric_values={n: "identity" for n in fields if n not in (*sizes, "event_time")},
            embeddings_noise=0.003,
        ),
        hidden_size=256,
        type="gru",
    )
    model = CoLESModule(
        encoder,
        optimizer_partial=partial(torch.optim.Adam, lr=2e-3),
        lr_scheduler_partial=partial(torch.optim.lr_scheduler.StepLR, step_size=10, gamma=0.9),
    )
    shortest = int(np.clip(np.median([len(own) for own in rows.values()]) // 3, 2, 25))
    slices = ColesDataset(users, SampleSlices(split_count=5, cnt_min=shortest, cnt_max=100))
    trainer = pl.Trainer(
        max_epochs=-1,
        callbacks=[Budget(minutes)],
        accelerator="cpu",
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
    )
    trainer.fit(model, PtlsDataModule(slices, train_batch_size=BATCH, train_num_workers=0))

    with torch.no_grad():
        batches = (collate_feature_dict(users[i : i + BATCH]) for i in range(0, len(users), BATCH))
        vectors = torch.cat([encoder.eval()(batch) for batch in batches]).numpy()
    pd.DataFrame({"user_id": list(rows), "embedding": list(vectors)}).to_parquet(out)
    print(f"CoLES on {folder.name}: {trainer.global_step:,} steps of {BATCH} users")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), float(sys.argv[3]))
