"""Most of these tests act as a tenant: once at a member, and once jailed and through a proxy."""

from integration.recipes.conftest import tenant

__all__ = ["tenant"]
