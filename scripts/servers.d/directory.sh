# OpenLDAP with dc=example,dc=com, whose schema has some attributes of Active Directory. Under it, cn=admin may
# write, cn=reader gets 1,000 entries unless it pages, and cn=limited gets 10 even if it does. Only cn=admin
# may read carLicense.
#
#   ROWLIFT_TEST_LDAP_PORT   plain, or StartTLS
#   ROWLIFT_TEST_LDAPS_PORT

prepare_directory() {
  local suffix=dc=example,dc=com number=0 syntax name
  mkdir "$folder/slapd"
  pick_port ldap
  pick_port ldaps
  export ROWLIFT_TEST_LDAP_PORT=${port[ldap]} ROWLIFT_TEST_LDAPS_PORT=${port[ldaps]}
  offer ldapmodify ldapsearch
  local -A syntaxes=(
    [bytes]="EQUALITY octetStringMatch SYNTAX 1.3.6.1.4.1.1466.115.121.1.40"
    [text]="EQUALITY caseIgnoreMatch SYNTAX 1.3.6.1.4.1.1466.115.121.1.15"
    [number]="EQUALITY integerMatch ORDERING integerOrderingMatch SYNTAX 1.3.6.1.4.1.1466.115.121.1.27"
    [time]="EQUALITY generalizedTimeMatch ORDERING generalizedTimeOrderingMatch SYNTAX 1.3.6.1.4.1.1466.115.121.1.24"
  )
  {
    printf "include $debian/etc/ldap/schema/%s.schema\n" core cosine inetorgperson
    for attribute in bytes:{objectGUID,objectSid,thumbnailPhoto} text:sAMAccountName time:whenChanged \
      number:{accountExpires,pwdLastSet,userAccountControl,uSNChanged}; do
      IFS=: read -r syntax name <<<"$attribute"
      echo "attributetype ( 1.3.6.1.4.1.32473.1.$((++number)) NAME '$name' ${syntaxes[$syntax]} )"
    done
    cat <<CONF
modulepath $debian/usr/lib/ldap
moduleload back_mdb.so
TLSCertificateFile $folder/server.pem
TLSCertificateKeyFile $folder/server.key
database mdb
directory $folder/slapd
maxsize 4294967296
dbnosync
suffix $suffix
rootdn cn=admin,$suffix
rootpw $password
index objectClass eq
limits dn.exact=cn=limited,$suffix size=10 size.prtotal=10
limits users size=1000 size.pr=1000 size.prtotal=unlimited
access to attrs=carLicense by * none
access to * by users read by anonymous auth
CONF
  } >"$folder/slapd.conf"
  {
    printf 'dn: %s\nobjectClass: domain\n\n' $suffix
    for name in reader limited; do
      printf 'dn: cn=%s,%s\nobjectClass: person\nsn: account\nuserPassword: %s\n\n' $name $suffix "$password"
    done
  } >"$folder/slapd.ldif"
}

serve_slapd() {
  "${packaged[@]}" "$debian/usr/sbin/slapd" -T add -f "$folder/slapd.conf" -l "$folder/slapd.ldif"
  exec "${packaged[@]}" "$debian/usr/sbin/slapd" -d none -f "$folder/slapd.conf" \
    -h "ldap://127.0.0.1:${port[ldap]} ldaps://127.0.0.1:${port[ldaps]}"
}

start_directory() { start slapd "slapd starting" KILL serve_slapd; }
