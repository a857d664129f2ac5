from datetime import timedelta

from django.utils import timezone

from darwin_site.jobs.kinds import periodic
from learning import retention, training


@periodic("learning.train_the_idle", every=timedelta(minutes=10))
def train_the_idle() -> None:
    training.train_the_idle(timezone.now())


@periodic("learning.forget_old_traffic", every=timedelta(hours=1))
def forget_old_traffic() -> None:
    retention.forget_old_traffic(timezone.now())
